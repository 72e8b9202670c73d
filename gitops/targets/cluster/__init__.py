"""The Kubernetes target: live state is the API server's."""
