"""The experiments behind the study commands."""
