apiVersion: tenancy.kflex.kubestellar.org/v1alpha1
kind: ControlPlane
metadata:
  name: edge
spec:
  type: k8s
  backend: shared
  postCreateHooks:
    - hookName: monitoring
      vars:
        Interval: 15s
    - hookName: network-policies
