"""The first answer to an edit, and where the other findings go meanwhile."""
