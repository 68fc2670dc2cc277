"""What a run has read, so that an edit repeats only the runs that it can change."""
