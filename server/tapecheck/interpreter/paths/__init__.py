"""Which arms and which rounds a run takes."""
