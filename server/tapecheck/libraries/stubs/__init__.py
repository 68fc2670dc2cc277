"""Models that are written as plain Python, in `rules/libraries/`."""
