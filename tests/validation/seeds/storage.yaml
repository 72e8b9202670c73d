apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: claim}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  storageClassName: slow
  selector: {matchLabels: {a: b}}
  dataSource: {kind: PersistentVolumeClaim, name: other}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local-volume}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  local: {path: /mnt/a}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [a]}]}]}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: csi-volume}
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Gi}
  csi: {driver: csi.example.com, volumeHandle: a, nodeStageSecretRef: {name: a, namespace: b}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: host-volume}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /mnt/a}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: storage-class}
provisioner: example.com/disk
parameters: {type: ssd}
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: attributes}
driverName: csi.example.com
parameters: {iops: "500"}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: driver}
spec: {attachRequired: false, volumeLifecycleModes: [Persistent], tokenRequests: [{audience: a}]}
