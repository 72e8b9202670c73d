apiVersion: hnc.x-k8s.io/v1alpha2
kind: SubnamespaceAnchor
metadata:
  name: payments
  namespace: tenants
spec:
  labels:
    - key: team
      value: payments
  annotations:
    - key: example.com/on-call
      value: payments-primary
---
apiVersion: hnc.x-k8s.io/v1alpha2
kind: SubnamespaceAnchor
metadata:
  name: payments-staging
  namespace: payments
spec:
  labels:
    - key: env
      value: staging
