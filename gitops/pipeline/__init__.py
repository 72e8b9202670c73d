"""One run from end to end: the stages, called in order."""
