# Holds the configured feeds to the pod's namespace, so that a Role is enough.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    path: workload.yaml
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: warmlog}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--namespace=$(POD_NAMESPACE)"}
