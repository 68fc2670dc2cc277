"""Predicts PyTorch autograd errors without running the code. Every module here is private."""

__version__ = "0.1.0"
