{{/* The Lease is all that the sidecar needs beyond the rights of its controller. */}}
{{- define "warmlog.rbac" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "warmlog.metadata" (list . "-lease" dict) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .name }}-lease]
    verbs: [get, update]
  # RBAC cannot hold `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "warmlog.metadata" (list . "-lease" dict) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .name }}-lease}
subjects:
  - kind: ServiceAccount
    name: {{ quote .workload.spec.template.spec.serviceAccountName }}
    namespace: {{ quote .namespace }}
{{- end -}}
