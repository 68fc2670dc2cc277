"""Code that we cannot see."""
