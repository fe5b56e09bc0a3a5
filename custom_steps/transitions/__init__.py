"""Markov transitions that leave the tempered posterior invariant."""
