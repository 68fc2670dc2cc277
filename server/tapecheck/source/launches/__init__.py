"""The commands that start a project's scripts. They are parsed, never run."""
