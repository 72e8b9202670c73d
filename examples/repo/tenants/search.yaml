apiVersion: hnc.x-k8s.io/v1alpha2
kind: SubnamespaceAnchor
metadata:
  name: search
  namespace: tenants
spec:
  labels:
    - key: team
      value: search
