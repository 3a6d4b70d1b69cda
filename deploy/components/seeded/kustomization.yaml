# For a Deployment: the store is an emptyDir, which a new pod fills from a peer.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../peers]
patches:
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    path: workload.yaml
