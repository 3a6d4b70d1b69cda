# The container, for the one workload that has the label. Its settings are warmlog.yaml in your ConfigMap `warmlog`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    path: workload.yaml
  # A replacement finds its source by a present or an earlier name, and not by a label. So rename it, and rename it back.
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    patch: |
      - {op: move, from: /metadata/name, path: /ownName}
      - {op: add, path: /metadata/name, value: workload-labelled-for-warmlog}
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    patch: |
      - {op: move, from: /ownName, path: /metadata/name}
# The pods get the label too. This fails unless exactly one workload has it.
replacements:
  - source: {name: workload-labelled-for-warmlog, fieldPath: metadata.labels.warmlog/sidecar}
    targets:
      - select: {group: apps, labelSelector: warmlog/sidecar=enabled}
        fieldPaths: [spec.template.metadata.labels.warmlog/sidecar]
        options: {create: true}
