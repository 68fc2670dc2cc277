"""The one door for both front ends: what to run, what is kept, and what users are shown."""
