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
