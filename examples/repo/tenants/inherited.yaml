# Every namespace below `tenants` gets a copy of the Role, the RoleBinding and the ResourceQuota.
apiVersion: hnc.x-k8s.io/v1alpha2
kind: HNCConfiguration
metadata:
  name: config
spec:
  resources:
    - resource: resourcequotas
      mode: Propagate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: troubleshooter
  namespace: tenants
rules:
  - apiGroups: [""]
    resources: [pods, pods/log, events]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sre-troubleshoots
  namespace: tenants
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: troubleshooter
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: sre
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: pods
  namespace: tenants
spec:
  hard:
    pods: "50"
