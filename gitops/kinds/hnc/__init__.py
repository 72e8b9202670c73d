"""The Hierarchical Namespace Controller: namespace trees, and what is inherited down them."""
