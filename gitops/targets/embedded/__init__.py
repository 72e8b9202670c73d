"""Live state kept in the store, behind the rules of an API server."""
