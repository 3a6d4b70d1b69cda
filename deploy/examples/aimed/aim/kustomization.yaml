# Labels the workload. Naming a container makes it the first, which is the one that `gateway` changes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: operator
        labels: {warmlog/sidecar: enabled}
      spec:
        template:
          spec:
            containers:
              - name: manager
