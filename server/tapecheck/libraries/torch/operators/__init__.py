"""From a call of a measured operator to its record on the tape."""
