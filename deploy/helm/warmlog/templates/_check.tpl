{{/* Refuses what would install, and then not work. */}}
{{- define "warmlog.check" -}}
{{- $pod := .workload.spec.template.spec -}}
{{- $names := list -}}
{{- range $pod.containers }}{{ $names = append $names .name }}{{ end -}}
{{- if not (and .values.image.repository .values.image.tag) -}}
  {{- fail "warmlog: set warmlog.image.repository and warmlog.image.tag to the image that you built" -}}
{{- end -}}
{{- if and .values.gateway (not (has .container $names)) -}}
  {{- fail (printf "warmlog: \"container\" must name the controller's container, which is one of: %s" (join ", " $names)) -}}
{{- end -}}
{{- if not .workload.spec.selector.matchLabels -}}
  {{- fail "warmlog: the workload's selector needs matchLabels, by which the peers' Service finds its pods" -}}
{{- end -}}
{{- if and .values.store.volume (ne .workload.kind "StatefulSet") -}}
  {{- fail "warmlog: warmlog.store.volume needs a StatefulSet" -}}
{{- end -}}
{{- if and .values.lease (not $pod.serviceAccountName) -}}
  {{- fail "warmlog: warmlog.lease needs a pod that names its serviceAccountName" -}}
{{- end -}}
{{- if and .values.alerts.enabled (not (or .values.podMonitor.enabled .values.alerts.selector)) -}}
  {{- fail "warmlog: the alerts need warmlog.podMonitor.enabled, or a warmlog.alerts.selector for the sidecar's metrics" -}}
{{- end -}}
{{- $account := include "warmlog.accountPath" . -}}
{{- $hasToken := ne (toString $pod.automountServiceAccountToken) "false" -}}
{{- range .values.volumeMounts }}{{ $hasToken = or $hasToken (eq (clean .mountPath) $account) }}{{ end -}}
{{- if not $hasToken -}}
  {{- fail (printf "warmlog: the pod sets automountServiceAccountToken to false, so warmlog.volumeMounts must mount its token at %s" $account) -}}
{{- end -}}
{{- end -}}
