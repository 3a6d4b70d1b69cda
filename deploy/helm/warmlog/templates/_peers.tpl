{{- define "warmlog.service" -}}
apiVersion: v1
kind: Service
{{ include "warmlog.metadata" (list . "-peers" dict) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "warmlog.selector" . | nindent 4 }}
  ports:
    - {name: peers, port: 9471}
{{- end -}}

{{/* What the cluster has is kept. With a new token or key, the new pods of a rollout could not use the old pods' state. */}}
{{- define "warmlog.secret" -}}
{{- $kept := (lookup "v1" "Secret" .namespace (print .name "-peers")).data | default dict -}}
apiVersion: v1
kind: Secret
{{ include "warmlog.metadata" (list . "-peers" dict) }}
data:
  {{- range list "token" "encryption-key" }}
  {{ . }}: {{ get $kept . | default (randBytes 32 | sha256sum | b64enc) | quote }}
  {{- end }}
{{- end -}}
