{{- /* The Deployment knows nothing of warmlog. It becomes a named template, which the last line passes on. */ -}}
{{- define "example.operator" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-operator
spec:
  replicas: 2
  # An old pod stays until the new one has had time to copy its state.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: {{ .Release.Name }}, component: operator}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}, component: operator}
    spec:
      serviceAccountName: {{ .Release.Name }}-operator
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: metrics-proxy
          image: my-proxy
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        - name: manager
          image: my-operator
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
{{- end }}
{{ include "warmlog.inject" (dict "root" $ "workload" (include "example.operator" $) "container" "manager") }}
