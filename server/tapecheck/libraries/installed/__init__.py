"""Installed libraries, followed in their source."""
