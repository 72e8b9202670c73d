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
    rules:
      - apiGroups: [policy.example.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [policies]
