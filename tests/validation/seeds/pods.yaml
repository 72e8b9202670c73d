apiVersion: v1
kind: PodTemplate
metadata: {name: containers}
template:
  metadata: {labels: {app: web}, annotations: {note: x}}
  spec:
    initContainers:
      - {name: setup, image: busybox}
      - {name: sidecar, image: proxy, restartPolicy: Always, startupProbe: {grpc: {port: 9000}}}
    containers:
      - name: web
        image: nginx:1.27
        imagePullPolicy: Always
        ports: [{name: http, containerPort: 80, hostPort: 8080}, {name: dns, containerPort: 53, protocol: UDP}]
        env:
          - {name: A, value: b}
          - {name: B, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
          - {name: C, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
          - {name: D, valueFrom: {secretKeyRef: {name: s, key: k}}}
        envFrom: [{prefix: P_, configMapRef: {name: c}}]
        resources:
          requests: {cpu: 100m, memory: 64Mi}
          limits: {cpu: 1, memory: 1Gi, example.com/gpu: 1}
          claims: [{name: gpu}]
        resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
        livenessProbe: {httpGet: {path: /, port: http, httpHeaders: [{name: X-A, value: b}]}}
        readinessProbe: {tcpSocket: {port: 80}}
        lifecycle: {postStart: {exec: {command: [ls]}}, preStop: {sleep: {seconds: 5}}}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: Localhost, localhostProfile: a.json}
          appArmorProfile: {type: RuntimeDefault}
        volumeMounts: [{name: data, mountPath: /data, subPath: a}]
        volumeDevices: [{name: disk, devicePath: /dev/x}]
    volumes: [{name: data, emptyDir: {sizeLimit: 1Gi}}, {name: disk, persistentVolumeClaim: {claimName: disk}}]
    resourceClaims: [{name: gpu, resourceClaimName: gpu}]
    securityContext: {runAsUser: 1000, supplementalGroups: [5], sysctls: [{name: net.core.somaxconn, value: "1"}]}
    imagePullSecrets: [{name: registry}]
    dnsPolicy: None
    dnsConfig: {nameservers: [10.0.0.1], searches: [example.com], options: [{name: ndots}]}
    hostAliases: [{ip: 10.0.0.2, hostnames: [db.local]}]
    readinessGates: [{conditionType: example.com/ready}]
    schedulingGates: [{name: example.com/wait}]
    os: {name: linux}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: volumes}
template:
  spec:
    containers: [{name: web, image: nginx}]
    volumes:
      - {name: a, configMap: {name: c, items: [{key: k, path: p, mode: 256}]}}
      - {name: b, secret: {secretName: s}}
      - {name: c, hostPath: {path: /var/log, type: Directory}}
      - {name: d, nfs: {server: nfs.example.com, path: /export}}
      - {name: e, csi: {driver: csi.example.com, nodePublishSecretRef: {name: s}}}
      - name: f
        downwardAPI:
          items:
            - {path: labels, fieldRef: {fieldPath: metadata.labels}}
            - {path: cpu, resourceFieldRef: {containerName: web, resource: limits.cpu}}
      - name: g
        projected:
          sources:
            - serviceAccountToken: {path: token, expirationSeconds: 3600}
            - configMap: {name: c, items: [{key: k, path: p}]}
      - name: h
        ephemeral:
          volumeClaimTemplate:
            metadata: {labels: {a: b}}
            spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: placement}
template:
  spec:
    containers: [{name: web, image: nginx, ports: [{containerPort: 80}]}]
    hostNetwork: true
    nodeSelector: {disk: ssd}
    tolerations:
      - {key: a, operator: Equal, value: b, effect: NoSchedule}
      - {operator: Exists, effect: NoExecute, tolerationSeconds: 60}
    topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [hash]}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: zone, operator: In, values: [a]}, {key: cores, operator: Gt, values: ["4"]}]
              matchFields: [{key: metadata.name, operator: In, values: [node]}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, preference: {matchExpressions: [{key: zone, operator: NotIn, values: [b]}]}}
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: zone, labelSelector: {matchExpressions: [{key: app, operator: Exists}]}, namespaces: [a]}
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 100, podAffinityTerm: {topologyKey: zone}}
---
apiVersion: v1
kind: Pod
metadata: {name: pod}
spec:
  containers: [{name: web, image: "nginx:1.27", resources: {limits: {cpu: 1}}}]
  activeDeadlineSeconds: 100
  tolerations: [{key: a, operator: Exists}]
