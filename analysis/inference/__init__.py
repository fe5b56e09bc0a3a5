"""From prepared data to posterior draws."""
