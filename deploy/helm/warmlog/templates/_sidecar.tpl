{{/* The container. The kustomize components give the same one, and their comments say why it is as it is. */}}
{{- define "warmlog.sidecar" -}}
name: warmlog
image: {{ printf "%s:%s" .values.image.repository .values.image.tag | quote }}
{{- with .values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
restartPolicy: Always
args:
  - run
  - --config=/etc/warmlog/warmlog.yaml
  - --probes=$(LISTEN_ON):9470
  - --shutdown-grace=5s
  {{- if .values.ownNamespace }}
  - --namespace=$(POD_NAMESPACE)
  {{- end }}
  {{- if .values.gateway }}
  - --gateway=9472
  - --gateway-service-account=/run/warmlog
  - --gateway-kubeconfig-mode=0644
  {{- end }}
  {{- if .values.lease }}
  - --lease=$(LEASE)
  {{- end }}
  - --peer-listen=$(LISTEN_ON):9471
  - --peers=$(PEERS):9471
  - --peer-token-file=/etc/warmlog-peers/token
  {{- if .values.encryption }}
  - --encryption-key-file=/etc/warmlog-peers/encryption-key
  {{- end }}
env:
  - {name: PEERS, value: {{ .name }}-peers}
  {{- if .values.lease }}
  - {name: LEASE, value: {{ .name }}-lease}
  {{- end }}
  {{- if .values.ownNamespace }}
  - name: POD_NAMESPACE
    valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
  {{- end }}
  - {name: WARMLOG_STORE, value: /var/lib/warmlog/store}
  - {name: TMPDIR, value: /var/lib/warmlog}
  - {name: LISTEN_ON, value: {{ quote .values.listenOn }}}
  {{- with .values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
ports:
  - {name: warmlog-peers, containerPort: 9471}
  - {name: warmlog-probes, containerPort: 9470}
startupProbe:
  httpGet: {path: /livez, port: 9470}
  periodSeconds: 1
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /livez, port: 9470}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- if .values.readiness }}
readinessProbe:
  httpGet: {path: /readyz, port: 9470}
  periodSeconds: 2
  timeoutSeconds: 2
{{- end }}
{{- $resources := .values.resources | default dict | deepCopy }}
{{- if not .values.store.volume }}
  {{- $_ := merge $resources (dict "requests" (dict "ephemeral-storage" "1Gi")) }}
{{- end }}
resources: {{ toJson $resources }}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: warmlog-peers, mountPath: /etc/warmlog-peers, readOnly: true}
  {{- if .values.gateway }}
  - {name: warmlog-gateway, mountPath: /run/warmlog}
  {{- end }}
  - {name: warmlog-store, mountPath: /var/lib/warmlog}
  - {name: warmlog-config, mountPath: /etc/warmlog, readOnly: true}
  {{- with .values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
