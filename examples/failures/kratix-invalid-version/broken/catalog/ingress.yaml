apiVersion: platform.kratix.io/v1alpha1
kind: Promise
metadata:
  name: ingress
  labels:
    kratix.io/promise-version: v1.0.0+beta.1
spec:
  workflows:
    promise:
      configure:
        - apiVersion: platform.kratix.io/v1alpha1
          kind: Pipeline
          metadata:
            name: install
          spec:
            containers:
              - name: install
                image: registry.example.com/platform/ingress-pipeline:1.0.0
