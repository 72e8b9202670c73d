apiVersion: v1
kind: Namespace
metadata:
  name: gitops-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gitops
  namespace: gitops-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gitops
  namespace: gitops-system
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: gitops
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: gitops
      enableServiceLinks: false # or the Service would set variables that start with GITOPS_
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: gitops
          image: gitops
          args: [run, --config, /etc/gitops/config.yaml]
          envFrom:
            - secretRef: {name: gitops}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/gitops, readOnly: true}
            - {name: home, mountPath: /home/gitops} # holds the cache
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: gitops}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: gitops
  namespace: gitops-system
spec:
  selector:
    app.kubernetes.io/name: gitops
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gitops
  namespace: gitops-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: gitops
