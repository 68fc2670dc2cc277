"""What programs compute with, and the gaps that leave some of it unknown."""
