{{/*
Renders a workload with the sidecar in it, and then the objects that the sidecar needs.

  include "warmlog.inject" (dict "root" $ "workload" (include "my.deployment" $) "container" "manager")

The other templates are its parts. They share a context with the values, the parsed workload, and a name for new objects.
*/}}
{{- define "warmlog.inject" -}}
{{- $values := required "warmlog: the dependency must be named warmlog, with no alias" .root.Values.warmlog -}}
{{- if $values.enabled -}}
  {{- $workload := include "warmlog.parse" .workload | fromYaml -}}
  {{- $context := dict "values" $values "workload" $workload "container" .container -}}
  {{- $_ := set $context "name" (include "warmlog.name" $workload.metadata.name) -}}
  {{- $_ = set $context "namespace" ($workload.metadata.namespace | default .root.Release.Namespace) -}}
  {{- include "warmlog.check" $context -}}
  {{- $parts := list "warmlog.workload" "warmlog.configMap" "warmlog.service" -}}
  {{- if not $values.existingSecret }}{{ $parts = append $parts "warmlog.secret" }}{{ end -}}
  {{- if $values.lease }}{{ $parts = append $parts "warmlog.rbac" }}{{ end -}}
  {{- if $values.podMonitor.enabled }}{{ $parts = append $parts "warmlog.podMonitor" }}{{ end -}}
  {{- if $values.alerts.enabled }}{{ $parts = append $parts "warmlog.alerts" }}{{ end -}}
  {{- range $parts }}
---
{{ include . $context }}
  {{- end }}
{{- else }}
{{ .workload }}
{{- end }}
{{ end -}}

{{/* The one object in a text. fromYaml alone would drop any further ones, and hide a syntax error. */}}
{{- define "warmlog.parse" -}}
{{- $objects := list -}}
{{- range regexSplit "(?m)^---" (. | default "") -1 -}}
  {{- with fromYaml . -}}
    {{- if .Error }}{{ fail (print "warmlog: the workload is not valid YAML: " .Error) }}{{ end -}}
    {{- $objects = append $objects . -}}
  {{- end -}}
{{- end -}}
{{- if or (ne (len $objects) 1) (not (has (first $objects).kind (list "Deployment" "StatefulSet"))) -}}
  {{- fail "warmlog: the workload must be one Deployment or StatefulSet, and nothing else" -}}
{{- end -}}
{{- first $objects | toYaml -}}
{{- end -}}

{{/* With "-peers" after it, it must be a Service's name, which has no dots and at most 63 characters. */}}
{{- define "warmlog.name" -}}
{{- if regexMatch "^[a-z][a-z0-9-]{0,48}$" . -}}
  {{- . }}-warmlog
{{- else -}}
  warmlog-{{ replace "." "-" . | trunc 40 }}-{{ sha256sum . | trunc 8 }}
{{- end -}}
{{- end -}}

{{/* The workload's own selector may also match pods that have no sidecar. */}}
{{- define "warmlog.selector" -}}
{{- merge (dict "warmlog/sidecar" "enabled") .workload.spec.selector.matchLabels | toYaml -}}
{{- end -}}
