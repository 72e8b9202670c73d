# The rights of the environment `apps`. Repeat them for each namespace that an environment writes to.
# The service's own account may do nothing but act as `deployer`.
apiVersion: v1
kind: Namespace
metadata:
  name: apps
  annotations:
    gitops.sync/prune: "false"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
  namespace: apps
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: deployer
  namespace: apps
rules:
  # Each kind in the repository.
  - apiGroups: [""]
    resources: [configmaps, secrets, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  # To record failures, and to say why a workload is stuck.
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deployer
  namespace: apps
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}
subjects:
  - {kind: ServiceAccount, name: deployer, namespace: apps}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: act-as-deployer
  namespace: apps
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [deployer]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: act-as-deployer
  namespace: apps
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: act-as-deployer}
subjects:
  - {kind: ServiceAccount, name: gitops, namespace: gitops-system}
