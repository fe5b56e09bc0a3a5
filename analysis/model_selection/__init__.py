"""Evidence, leave-one-out cross-validation and model ranking."""
