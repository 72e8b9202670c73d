"""Stage 6: a run's results, written to the state store and read back."""
