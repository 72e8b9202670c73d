"""A GitOps reconciler that tells the truth about every object."""
