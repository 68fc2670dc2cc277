"""Whether a proposed edit works, and whether it is safe. `offering` is the way in."""
