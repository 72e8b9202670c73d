"""Stage 1: a directory or a Git commit, as a snapshot of files."""
