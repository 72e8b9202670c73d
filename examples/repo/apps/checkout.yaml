apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  namespace: payments-staging
spec:
  replicas: 2
  selector:
    matchLabels:
      app: checkout
  template:
    metadata:
      labels:
        app: checkout
    spec:
      containers:
        - name: checkout
          image: registry.example.com/payments/checkout:3.4.1
          ports:
            - name: http
              containerPort: 8080
---
apiVersion: v1
kind: Service
metadata:
  name: checkout
  namespace: payments-staging
spec:
  selector:
    app: checkout
  ports:
    - port: 80
      targetPort: http
---
apiVersion: platform.example.com/v1
kind: Redis
metadata:
  name: checkout-cache
  namespace: payments-staging
spec:
  size: small
