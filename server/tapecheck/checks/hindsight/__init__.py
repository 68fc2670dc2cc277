"""Facts that the tape cannot know by itself, which are found after a run."""
