"""The optional terms of preset `auto`."""
