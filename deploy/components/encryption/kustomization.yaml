# Stores the bodies of Secrets under the key in the peers' Secret, so that their feeds resume too. It needs `peers`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: warmlog}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--encryption-key-file=/etc/warmlog-peers/encryption-key"}
