apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: policy-operator
webhooks:
  - name: mutate.policy.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service:
        name: policy-webhook
        namespace: default
        path: /mutate
    rules:
      - apiGroups: [policy.example.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [policies]
