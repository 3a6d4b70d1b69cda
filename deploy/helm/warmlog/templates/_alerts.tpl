{{/* The alerts of docs/operating.md. */}}
{{- define "warmlog.alerts" -}}
{{- /* Other controllers have metrics of the same names. A PodMonitor's job is its namespace and name. */ -}}
{{- $own := .values.alerts.selector | default (printf "job=\"%s/%s\"" .namespace .name) -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "warmlog.metadata" (list . "" .values.alerts.labels) }}
spec:
  groups:
    - name: warmlog
      rules:
        {{- range include "warmlog.rules" .values.alerts | fromYamlArray }}
        - alert: {{ .alert }}
          expr: {{ replace "OWN" $own .expr | quote }}
          {{- with .for }}
          for: {{ . }}
          {{- end }}
          labels: {{ $.values.alerts.ruleLabels | default dict | toJson }}
          annotations: {{ pick . "summary" "description" | toJson }}
        {{- end }}
{{- end -}}

{{/* OWN stands for the label matchers of this sidecar's series. */}}
{{- define "warmlog.rules" -}}
- alert: WarmlogNotReady
  expr: warmlog_ready{OWN} == 0
  for: 10m
  summary: A feed has never caught up, so its controllers have not run.
  description: "`warmlog status` names the feed and its error: a right, a CRD or a conversion webhook."
- alert: WarmlogFeedLags
  expr: warmlog_feed_lag_seconds{OWN} > 300
  summary: A feed is disconnected, so its controllers see old objects, or it is behind, so they wait.
  description: Check `warmlog status` and the API server.
- alert: WarmlogStoreNotDurable
  expr: warmlog_store_durable{OWN} == 0
  summary: The disk refuses writes. Work goes on from memory, and a restart would lose it.
  description: Free or grow the volume, or lower `--max-size`. It recovers by itself.
- alert: WarmlogNoLeader
  expr: max by (name) (leader_election_master_status{OWN}) == 0
  for: 2m
  summary: No replica leads.
  description: "`warmlog status` shows the lease's last error."
- alert: WarmlogStandbyBehind
  expr: warmlog_standby_would_sweep{OWN} == 1 or warmlog_standby_lag_seconds{OWN} > 30
  for: 10m
  summary: A takeover would repeat work.
  description: "`warmlog status` shows each peer, and why it is refused or unreachable."
- alert: WarmlogRemovalsDropped
  expr: increase(warmlog_standby_dropped_removals_total{OWN}[1h]) > 0
  summary: A standby had no room for the removals that no leader has confirmed.
  description: Its log names them. Check what holds the Lease.
- alert: WarmlogQueueLags
  expr: warmlog_queue_lag_seconds{OWN} > 600
  summary: Keys wait for a worker. A long sweep does this too.
  description: Run `warmlog queue`. Add workers, or look for attempts that hang.
- alert: WarmlogAttemptHangs
  expr: workqueue_longest_running_processor_seconds{OWN} > {{ .attemptSeconds }}
  summary: An attempt hangs.
  description: "`warmlog queue` names it, and `warmlog why` its requests."
- alert: WarmlogKeysWaiting
  expr: warmlog_waiting_keys{OWN} > 0
  for: 5m
  summary: A feed, a CRD or the hook is missing, and keys wait for it. The label `for` names it.
  description: "`warmlog status` says why."
- alert: WarmlogKeysFailing
  expr: warmlog_failing_keys{OWN} > 0
  for: 1h
  summary: Objects are not being reconciled.
  description: The page shows each error and the change before it. Then run `warmlog retry`.
- alert: WarmlogHotKeys
  expr: warmlog_hot_keys{OWN} > 0
  for: 15m
  summary: A key triggers itself, or two writers fight.
  description: "`warmlog top` names the keys."
- alert: WarmlogControllerPaused
  expr: warmlog_controller_paused{OWN} == 1
  for: 1h
  summary: Someone forgot to resume.
  description: Run `warmlog resume`.
- alert: WarmlogFrequentLists
  expr: increase(warmlog_feed_lists_total{OWN,reason=~"gap|unproven"}[1h]) > 5
  summary: The store is not sparing the API server.
  description: warmlog's docs/guarantees.md explains each reason for a list.
- alert: WarmlogClusterChanged
  expr: increase(warmlog_feed_lists_total{OWN,reason=~"rewound|otherCluster"}[1h]) > 0
  summary: etcd was restored, or the store met another cluster.
  description: Check that this was meant.
- alert: WarmlogClientCutOff
  expr: increase(warmlog_gateway_cut_off_total{OWN}[1h]) > 0
  summary: A controller reads its watches too slowly.
  description: Give it more CPU.
{{- end -}}
