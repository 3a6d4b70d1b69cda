{{/* The workload, with the sidecar and its volumes. */}}
{{- define "warmlog.workload" -}}
{{- $workload := deepCopy .workload -}}
{{- $template := $workload.spec.template -}}
{{- $pod := $template.spec -}}

{{- $_ := set $template.metadata.labels "warmlog/sidecar" "enabled" -}}
{{- /* warmlog reads its config only when it starts, so a new one must replace the pods. */ -}}
{{- $checksum := dict "warmlog/config-checksum" (include "warmlog.config" . | sha256sum) -}}
{{- $_ = set $template.metadata "annotations" (merge $checksum ($template.metadata.annotations | default dict)) -}}
{{- $_ = set $pod "initContainers" (prepend ($pod.initContainers | default list) (include "warmlog.sidecar" . | fromYaml)) -}}
{{- $_ = set $pod "volumes" (concat (include "warmlog.volumes" . | fromYamlArray) ($pod.volumes | default list)) -}}

{{- range $pod.containers -}}
  {{- if and $.values.gateway (eq .name $.container) }}{{ include "warmlog.leadToGateway" . }}{{ end -}}
{{- end -}}

{{- if .values.store.volume -}}
  {{- $claims := append ($workload.spec.volumeClaimTemplates | default list) (include "warmlog.claim" . | fromYaml) -}}
  {{- $_ = set $workload.spec "volumeClaimTemplates" $claims -}}
  {{- /* A fresh volume belongs to root. Without the policy, each mount would open the store's private files to the group. */ -}}
  {{- $ownership := dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch" -}}
  {{- $_ = set $pod "securityContext" (merge ($pod.securityContext | default dict) $ownership) -}}
{{- end -}}

{{- toYaml $workload -}}
{{- end -}}

{{- define "warmlog.accountPath" }}/var/run/secrets/kubernetes.io/serviceaccount{{ end -}}

{{/* Changes a container in place. Admission mounts the real service account only where that path is free. */}}
{{- define "warmlog.leadToGateway" -}}
{{- $env := list -}}
{{- range .env -}}
  {{- if not (has .name (list "KUBERNETES_SERVICE_HOST" "KUBERNETES_SERVICE_PORT")) }}{{ $env = append $env . }}{{ end -}}
{{- end -}}
{{- $env = append $env (dict "name" "KUBERNETES_SERVICE_HOST" "value" "127.0.0.1") -}}
{{- $env = append $env (dict "name" "KUBERNETES_SERVICE_PORT" "value" "9472") -}}
{{- $_ := set . "env" $env -}}

{{- $account := include "warmlog.accountPath" . -}}
{{- $mounts := list -}}
{{- range .volumeMounts -}}
  {{- if ne (clean .mountPath) $account }}{{ $mounts = append $mounts . }}{{ end -}}
{{- end -}}
{{- $_ = set . "volumeMounts" (append $mounts (dict "name" "warmlog-gateway" "mountPath" $account "readOnly" true)) -}}
{{- end -}}
