apiVersion: platform.kratix.io/v1alpha1
kind: PromiseRelease
metadata:
  name: redis
spec:
  version: v1.2.0
  sourceRef:
    type: http
    url: https://promises.example.com/redis/v1.2.0/promise.yaml
