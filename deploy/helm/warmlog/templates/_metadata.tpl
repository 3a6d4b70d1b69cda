{{/* Takes the context, a suffix for the name, and further labels. A new object has the workload's labels too. */}}
{{- define "warmlog.metadata" -}}
{{- $context := index . 0 -}}
metadata:
  name: {{ $context.name }}{{ index . 1 }}
  namespace: {{ quote $context.namespace }}
  {{- with merge (dict) (index . 2 | default dict) ($context.workload.metadata.labels | default dict) }}
  labels: {{ toJson . }}
  {{- end }}
{{- end -}}
