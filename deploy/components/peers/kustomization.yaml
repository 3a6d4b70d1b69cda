# Links the pods over TLS, so that an empty store is seeded and a standby follows the leader's queue.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [service.yaml]
configurations: [names.yaml]
patches:
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    path: workload.yaml
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: warmlog}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--peer-listen=$(LISTEN_ON):9471"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--peers=$(PEERS):9471"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--peer-token-file=/etc/warmlog-peers/token"}
replacements:
  - source: {name: workload-labelled-for-warmlog, fieldPath: spec.selector.matchLabels}
    targets:
      - select: {kind: Service, name: warmlog-peers}
        fieldPaths: [spec.selector]
        options: {create: true}
  # The workload's own selector may also match pods that have no sidecar.
  - source: {name: workload-labelled-for-warmlog, fieldPath: metadata.labels.warmlog/sidecar}
    targets:
      - select: {kind: Service, name: warmlog-peers}
        fieldPaths: [spec.selector.warmlog/sidecar]
        options: {create: true}
