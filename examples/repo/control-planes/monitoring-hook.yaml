apiVersion: tenancy.kflex.kubestellar.org/v1alpha1
kind: PostCreateHook
metadata:
  name: monitoring
spec:
  defaultVars:
    - name: Interval
      value: 60s
  templates:
    - apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: metrics-agent
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: metrics-agent
      data:
        cluster: "{{.ControlPlaneName}}"
        scrapeInterval: "{{.Interval}}"
