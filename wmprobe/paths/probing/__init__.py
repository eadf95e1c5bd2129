"""What each layer holds."""
