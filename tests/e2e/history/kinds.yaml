# One object of each common kind that a new cluster lacks, with as many sorts of field as it takes.
apiVersion: v1
kind: Pod
metadata: {name: rich, labels: {app: rich}, annotations: {note: "<é\n>"}, finalizers: [example.com/hold]}
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 0
  securityContext: {runAsUser: 0, supplementalGroups: [1, 2]}
  tolerations: [{key: k, operator: Exists, effect: NoExecute, tolerationSeconds: -1}]
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: zone, operator: In, values: [a, b]}]}}
  initContainers: [{name: side, image: side, restartPolicy: Always}]
  containers:
    - name: app
      image: app
      args: ["", "x"]
      env: [{name: EMPTY}, {name: KEY, valueFrom: {secretKeyRef: {name: s, key: k, optional: false}}}]
      ports: [{name: http, containerPort: 80}]
      resources: {requests: {cpu: 100m}, limits: {memory: 1Gi}}
      readinessProbe: {httpGet: {port: http}}
      livenessProbe: {tcpSocket: {port: 80}}
      volumeMounts: [{name: scratch, mountPath: /tmp}]
  volumes:
    - {name: scratch, emptyDir: {}}
    - {name: all, projected: {sources: [{configMap: {name: c}}, {downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.name}}]}}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 10%}}
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: app, image: app}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {hostNetwork: true, containers: [{name: app, image: app}]}}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: agent-1}
revision: 1
data: {spec: {replicas: 1}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [1, 42]}}]}
  template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec: {schedule: "0 3 * * *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: c}
data: {empty: "", text: hello}
binaryData: {bytes: AAEC/w==}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: robot}
imagePullSecrets: [{name: pull}]
---
apiVersion: v1
kind: Node
metadata: {name: node-1}
spec: {taints: [{key: k, effect: NoSchedule, timeAdded: "2026-01-02T03:04:05Z"}]}
status:
  capacity: {cpu: "2"}
  conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2026-01-02T03:04:05Z"}]
  daemonEndpoints: {kubeletEndpoint: {Port: 10250}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: example.com, volumeHandle: h}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: claim}
spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec: {hard: {count/cronjobs.example.com: "1"}}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: happened}
eventTime: "2026-01-02T03:04:05.000678Z"
reportingController: example.com/test
reportingInstance: one
action: Test
reason: Tested
type: Normal
regarding: {kind: Pod, namespace: kinds, name: rich}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec: {holderIdentity: me, leaseTransitions: 0, renewTime: "2026-01-02T03:04:05.120000Z"}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web-1}
addressType: IPv4
endpoints: [{addresses: [10.1.2.3], conditions: {ready: false}}]
ports: [{port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec: {rules: [{host: web.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec: {podSelector: {}, ingress: [{}, {from: [{ipBlock: {cidr: 10.0.0.0/8}}]}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 0, selector: {matchLabels: {app: web}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: example.com/disks
parameters: {type: ssd}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: idle}
webhooks: [{name: idle.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: kinds, name: web}}}]
