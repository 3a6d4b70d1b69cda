# For hooks: only the replica that holds the Lease calls them. The Lease has the name of its Role.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rbac.yaml]
configurations: [names.yaml]
patches:
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    path: workload.yaml
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: warmlog}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--lease=$(LEASE)"}
replacements:
  - source: {name: workload-labelled-for-warmlog, fieldPath: spec.template.spec.serviceAccountName}
    targets:
      - select: {kind: RoleBinding, name: warmlog-lease}
        fieldPaths: [subjects.0.name]
