"""Custom resources, checked against their CRD."""
