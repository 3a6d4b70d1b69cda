{{- define "warmlog.config" }}{{ .values.config | default dict | toYaml }}{{ end -}}

{{- define "warmlog.configMap" -}}
apiVersion: v1
kind: ConfigMap
{{ include "warmlog.metadata" (list . "" dict) }}
data:
  warmlog.yaml: |
    {{- include "warmlog.config" . | nindent 4 }}
{{- end -}}
