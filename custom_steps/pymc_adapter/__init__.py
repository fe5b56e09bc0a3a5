"""The transitions as PyMC step methods. Uses of PyMC's internals are confined here."""
