"""Runs kustomize, helm and sops on an export of the repository."""
