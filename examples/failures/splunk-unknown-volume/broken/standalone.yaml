apiVersion: enterprise.splunk.com/v4
kind: Standalone
metadata:
  name: logs
  namespace: default
spec:
  replicas: 1
  appRepo:
    appSources:
      - name: dashboards
        location: dashboards/
        scope: local
        volumeName: apps-bucket
    volumes:
      - name: app-bucket
        storageType: s3
        provider: minio
        endpoint: https://objects.example.com
        path: splunk-apps/
