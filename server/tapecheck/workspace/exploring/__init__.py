"""Which runs a file takes, and what is kept of them."""
