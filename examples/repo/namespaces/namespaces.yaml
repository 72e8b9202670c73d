apiVersion: v1
kind: Namespace
metadata:
  name: tenants
---
apiVersion: v1
kind: Namespace
metadata:
  name: observability
