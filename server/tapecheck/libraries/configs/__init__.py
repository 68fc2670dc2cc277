"""Configuration files, and the libraries that read them."""
