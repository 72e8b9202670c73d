"""Stage 7: a report, rendered. Nothing here decides a result."""
