# A chart that depends on this one sets these under its key `warmlog`. docs/deploy.md describes each of them.
enabled: true
image:
  repository: ""
  tag: ""
  pullPolicy: ""
config: {}
gateway: true
ownNamespace: false
lease: false
readiness: false
encryption: false
existingSecret: ""
store:
  volume: false
  # Twice the default maxSize.
  size: 2Gi
  storageClassName: ""
listenOn: 0.0.0.0
resources:
  requests: {cpu: 50m, memory: 128Mi}
env: []
volumeMounts: []
podMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
  ruleLabels: {severity: warning}
  selector: ""
  attemptSeconds: 50
