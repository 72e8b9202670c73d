"""Stage 3: pure decisions on what differs, in which order it is written and what may be deleted."""
