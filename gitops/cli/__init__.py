"""The gitops command."""
