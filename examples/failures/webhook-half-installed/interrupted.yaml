# What an installer left when it was interrupted: no mutating configuration yet, and a caBundle already injected.
apiVersion: v1
kind: Service
metadata:
  name: policy-webhook
  namespace: default
spec:
  selector:
    app: policy-operator
  ports:
    - port: 443
      targetPort: 9443
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: policy-operator
webhooks:
  - name: validate.policy.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service:
        name: policy-webhook
        namespace: default
        path: /validate
      caBundle: aW5qZWN0ZWQgYnkgdGhlIG9wZXJhdG9y
    rules:
      - apiGroups: [policy.example.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [policies]
