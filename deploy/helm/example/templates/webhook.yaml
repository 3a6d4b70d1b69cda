apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-webhook
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}, component: webhook}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}, component: webhook}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: webhook
          image: my-webhook
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
