"""Where live state is kept: the embedded store or a Kubernetes cluster."""
