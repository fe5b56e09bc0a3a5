"""Mode search and warm-up adaptation."""
