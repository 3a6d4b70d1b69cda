# Objects whose cells take the server some work. Each `status` is written apart.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-10, labels: {app: web, example.com/tier: front}}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
    matchExpressions: [{key: a, operator: NotIn, values: [z, x]}, {key: b, operator: DoesNotExist}]
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: "a:1"}, {name: b, image: b}]}}
status: {replicas: 3, readyReplicas: 2, updatedReplicas: 1, availableReplicas: 2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web-9}
spec:
  replicas: 12
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: "<a&>"}]}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}, matchExpressions: [{key: app, operator: Exists}]}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}
status: {replicas: 2, readyReplicas: 1}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: old}
spec: {template: {metadata: {labels: {app: old, b: c}}, spec: {containers: [{name: a, image: a}]}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {nodeSelector: {os: linux}, containers: [{name: a, image: a}]}}
status: {desiredNumberScheduled: 5, currentNumberScheduled: 4, numberReady: 3, updatedNumberScheduled: 2, numberAvailable: 1, numberMisscheduled: 0}
---
apiVersion: batch/v1
kind: Job
metadata: {name: parallel}
spec: {parallelism: 3, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
status: {startTime: "2001-01-01T00:00:00Z", succeeded: 1}
---
apiVersion: batch/v1
kind: Job
metadata: {name: done}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
status:
  {startTime: "2001-01-01T00:00:00Z", completionTime: "2001-01-01T03:05:00Z", succeeded: 1,
   conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: 0 3 * * *
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
status: {lastScheduleTime: "2001-01-01T00:00:00Z", active: [{name: a}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 9
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}
    - {type: External, external: {metric: {name: lag}, target: {type: AverageValue, averageValue: "30"}}}
    - {type: Pods, pods: {metric: {name: rate}, target: {type: AverageValue, averageValue: 1k}}}
status:
  {desiredReplicas: 2, currentReplicas: 2,
   currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 12, averageValue: 5m}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: pulling}
spec: {containers: [{name: a, image: a, resources: {limits: {memory: 1Gi}}}]}
status:
  containerStatuses: [{name: a, image: a, imageID: "", ready: false, restartCount: 0, state: {waiting: {reason: ImagePullBackOff}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: small}
spec: {nodeName: worker, containers: [{name: a, image: a, resources: {limits: {memory: 200Mi}}}]}
---
apiVersion: v1
kind: Service
metadata: {name: balanced}
spec: {type: LoadBalancer, selector: {app: web}, externalIPs: [192.0.2.9], ports: [{name: a, port: 80}, {name: b, port: 53, protocol: UDP}]}
status: {loadBalancer: {ingress: [{hostname: lb.example.com}, {ip: 192.0.2.1}]}}
---
apiVersion: v1
kind: Service
metadata: {name: pending}
spec: {type: LoadBalancer, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: outside}
spec: {type: ExternalName, externalName: example.com}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: many}
spec: {ingressClassName: edge, tls: [{}], rules: [{host: a.test}, {}, {host: b.test}, {host: c.test}, {host: d.test}]}
status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: any}
spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: v1
kind: Node
metadata: {name: worker, labels: {node-role.kubernetes.io/edge: "", kubernetes.io/role: agent}}
spec: {unschedulable: true}
status:
  conditions: [{type: Ready, status: Unknown}]
  addresses: [{type: InternalIP, address: 192.0.2.2}]
  nodeInfo: {kubeletVersion: v1.34.3, osImage: Debian 13}
---
apiVersion: v1
kind: Node
metadata: {name: new}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  {capacity: {storage: 1024Mi}, accessModes: [ReadWriteMany, ReadWriteOnce], hostPath: {path: /a}, storageClassName: fast,
   claimRef: {namespace: default, name: bound}}
status: {phase: Failed, reason: Lost}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bound, annotations: {volume.beta.kubernetes.io/storage-class: old}}
spec: {accessModes: [ReadWriteOnce], volumeName: disk, resources: {requests: {storage: 1Gi}}}
status: {phase: Bound, capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: waiting}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: mixed}
data: {a: b}
binaryData: {c: AA==}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: held}
spec: {holderIdentity: someone}
---
apiVersion: v1
kind: Event
metadata: {name: old}
involvedObject: {kind: Pod, namespace: default, name: pulling, fieldPath: "spec.containers{a}"}
type: Warning
reason: Failed
message: " no such image "
source: {component: kubelet, host: worker}
count: 4
firstTimestamp: "2001-01-01T00:00:00Z"
lastTimestamp: "2011-01-01T00:00:00Z"
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: new}
regarding: {kind: Pod, namespace: default, name: small}
type: Normal
reason: Scheduled
action: Bind
note: placed
reportingController: example.com/scheduler
reportingInstance: one
eventTime: "2001-01-01T00:00:00.000000Z"
series: {count: 3, lastObservedTime: "2005-01-01T00:00:00.000000Z"}
---
apiVersion: columns.example.com/v1
kind: Widget
metadata: {name: typed, labels: {example.com/tier: front}}
spec:
  {size: 2.7, ratio: 1000000.5, "on": true, then: "2001-01-01T00:00:00Z", later: "2999-01-01T00:00:00Z", list: [a, "<b>"],
   parts: [{name: a, weight: 1}, {name: b, weight: 2}]}
---
apiVersion: columns.example.com/v1
kind: Widget
metadata: {name: mistyped}
spec: {size: big, ratio: "1", "on": 1, then: never, list: [], parts: [{name: 1}]}
