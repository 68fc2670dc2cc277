"""What each library means to a run."""
