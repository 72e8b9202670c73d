"""The Splunk Operator: single-instance deployments."""
