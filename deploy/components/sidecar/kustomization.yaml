# The container, which every other component builds on. Its settings are warmlog.yaml in your ConfigMap `warmlog`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {group: apps}
    path: workload.yaml
