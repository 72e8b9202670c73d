apiVersion: platform.kratix.io/v1alpha1
kind: PromiseRelease
metadata:
  name: ingress
spec:
  version: v1.0.0-beta.1
  sourceRef:
    type: http
    url: https://promises.example.com/ingress.yaml
