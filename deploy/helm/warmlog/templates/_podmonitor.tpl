{{- define "warmlog.podMonitor" -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "warmlog.metadata" (list . "" .values.podMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "warmlog.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: warmlog-probes, path: /metrics}
{{- end -}}
