"""Stage 4: the engine, which does every write and collects every error."""
