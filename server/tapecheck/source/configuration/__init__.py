"""Configuration files as data. They are parsed, never run."""
