apiVersion: v1
kind: ConfigMap
metadata:
  name: config
  labels: {example.com/a: b}
  annotations: {Example.com/note: any text}
  finalizers: [example.com/hold]
data: {a.ini: b}
binaryData: {b: Yg==}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: frozen-config}
immutable: true
data: {a: b}
---
apiVersion: v1
kind: Secret
metadata: {name: frozen-secret}
immutable: true
data: {a: Yg==}
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
type: kubernetes.io/tls
data: {tls.crt: Yg==, tls.key: Yg==}
---
apiVersion: v1
kind: Secret
metadata: {name: registry}
type: kubernetes.io/dockerconfigjson
data: {.dockerconfigjson: e30=}
---
apiVersion: v1
kind: Secret
metadata: {name: ssh}
type: kubernetes.io/ssh-auth
data: {ssh-privatekey: Yg==}
---
apiVersion: v1
kind: Secret
metadata: {name: token, annotations: {kubernetes.io/service-account.name: a}}
type: kubernetes.io/service-account-token
---
apiVersion: v1
kind: Namespace
metadata:
  name: namespace
  labels: {pod-security.kubernetes.io/enforce: baseline, pod-security.kubernetes.io/warn-version: v1.30}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: account}
secrets: [{name: a}]
imagePullSecrets: [{name: a}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec: {hard: {pods: 10, requests.cpu: "4", count/jobs.batch: 5}, scopes: [NotTerminating]}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: selective-quota}
spec:
  hard: {memory: 1Gi}
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
    - type: Container
      min: {cpu: 100m}
      defaultRequest: {cpu: 200m}
      default: {cpu: 500m}
      max: {cpu: 2}
      maxLimitRequestRatio: {cpu: 4}
    - {type: Pod, max: {memory: 1Gi}}
    - {type: PersistentVolumeClaim, max: {storage: 1Gi}}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: lease}
spec: {holderIdentity: a}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: role}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-role}
rules: [{nonResourceURLs: [/metrics], verbs: [get]}]
aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: binding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: role}
subjects: [{kind: ServiceAccount, name: a}, {kind: User, name: a@example.com, apiGroup: rbac.authorization.k8s.io}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-binding}
roleRef: {kind: ClusterRole, name: nothing}
subjects: [{kind: ServiceAccount, name: a, namespace: b}]
