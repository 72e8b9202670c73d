stateFrom: {env: GITOPS_STATE}
listen: 0.0.0.0:8080
publicUrl: https://gitops.example.com
environments:
  apps:
    repo: https://github.com/example/platform.git
    ref: main
    target: kubernetes
    namespaces: [apps]
    serviceAccount: apps/deployer
