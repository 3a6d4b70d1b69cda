{{- define "warmlog.volumes" -}}
{{- if not .values.store.volume }}
- name: warmlog-store
  emptyDir: {sizeLimit: {{ .values.store.size }}}
{{- end }}
- name: warmlog-peers
  secret: {secretName: {{ .values.existingSecret | default (print .name "-peers") | quote }}}
{{- if .values.gateway }}
- name: warmlog-gateway
  emptyDir: {medium: Memory, sizeLimit: 1Mi}
{{- end }}
- name: warmlog-config
  configMap: {name: {{ .name }}}
{{- end -}}

{{- define "warmlog.claim" -}}
metadata: {name: warmlog-store}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .values.store.size }}}}
  {{- with .values.store.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end -}}
