# The container, for an overlay with one workload. Every other component builds on it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [label, ../aimed-sidecar]
