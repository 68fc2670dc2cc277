"""Tracebacks, as logs and notebooks show them."""
