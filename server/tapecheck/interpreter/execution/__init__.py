"""What each piece of syntax does."""
