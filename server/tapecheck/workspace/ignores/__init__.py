"""Findings about ignore comments themselves: those that are misspelt, and those that are unused."""
