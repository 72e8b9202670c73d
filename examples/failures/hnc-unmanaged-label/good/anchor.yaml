apiVersion: v1
kind: Namespace
metadata:
  name: tenants
---
apiVersion: hnc.x-k8s.io/v1alpha2
kind: SubnamespaceAnchor
metadata:
  name: payments
  namespace: tenants
spec:
  labels:
    - key: team
      value: payments
