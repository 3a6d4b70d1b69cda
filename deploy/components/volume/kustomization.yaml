# For a StatefulSet: the store is a volume of each pod's own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: StatefulSet, labelSelector: warmlog/sidecar=enabled}
    path: workload.yaml
  # It needs the list to be there, if only as []. A merge would replace the claims that the StatefulSet has.
  - target: {kind: StatefulSet, labelSelector: warmlog/sidecar=enabled}
    patch: |
      - op: add
        path: /spec/volumeClaimTemplates/-
        value:
          metadata: {name: warmlog-store}
          spec:
            accessModes: [ReadWriteOnce]
            # Twice the default maxSize.
            resources: {requests: {storage: 2Gi}}
