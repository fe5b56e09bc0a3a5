"""Process pools, the result cache and resource limits."""
