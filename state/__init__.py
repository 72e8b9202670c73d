"""The state store. Imports nothing from gitops."""
