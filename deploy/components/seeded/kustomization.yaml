# For a Deployment: the store is an emptyDir, which a new pod fills from a ready peer.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [service.yaml]
configurations: [names.yaml]
patches:
  - target: {group: apps}
    path: workload.yaml
  - target: {group: apps}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: warmlog}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--admin=$(LISTEN_ON):9471"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--admin-read-token-file=/etc/warmlog-seed/token"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--seed-from=http://$(PEERS):9471"}
replacements:
  - source: {group: apps, fieldPath: spec.selector.matchLabels}
    targets:
      - select: {kind: Service, name: warmlog-peers}
        fieldPaths: [spec.selector]
        options: {create: true}
