"""Command-line parsing and console output."""
