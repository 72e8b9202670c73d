"""URLs, the address guard and guarded downloads."""
