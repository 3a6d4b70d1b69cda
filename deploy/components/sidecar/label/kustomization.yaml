# A component of its own, because a component's patches run after the components that it includes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {group: apps}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: any
        labels: {warmlog/sidecar: enabled}
