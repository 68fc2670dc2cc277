"""Will it learn? What a whole run shows about weights that never train."""
