"""Scenarios, the entry points that they start from, and running them."""
