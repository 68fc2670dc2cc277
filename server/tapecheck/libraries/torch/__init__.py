"""What torch does to the tape, built on the measured operator table."""
