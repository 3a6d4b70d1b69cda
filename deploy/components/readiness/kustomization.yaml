# The pod is ready only once the configured feeds have caught up. Not for a pod that serves a conversion webhook:
# its Service would wait for feeds that wait for the webhook.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    path: workload.yaml
