"""YAML and JSON as kubectl reads them, with positions and limits."""
