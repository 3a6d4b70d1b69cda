# Leads the in-cluster client of the pod's first container to the gateway.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [controller.yaml]
patches:
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    path: workload.yaml
  # Only the two containers mount the files, so anyone may read them, and the controller may run as any user.
  - target: {group: apps, labelSelector: warmlog/sidecar=enabled}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: warmlog}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--gateway=9472"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--gateway-service-account=/run/warmlog"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--gateway-kubeconfig-mode=0644"}
# A patch would need to know the container's name.
replacements:
  - source: {kind: WarmlogController, fieldPath: host}
    targets:
      - select: {group: apps, labelSelector: warmlog/sidecar=enabled}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=KUBERNETES_SERVICE_HOST]"]
        options: {create: true}
  - source: {kind: WarmlogController, fieldPath: port}
    targets:
      - select: {group: apps, labelSelector: warmlog/sidecar=enabled}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=KUBERNETES_SERVICE_PORT]"]
        options: {create: true}
  - source: {kind: WarmlogController, fieldPath: mount}
    targets:
      - select: {group: apps, labelSelector: warmlog/sidecar=enabled}
        fieldPaths: ["spec.template.spec.containers.0.volumeMounts.[mountPath=/var/run/secrets/kubernetes.io/serviceaccount]"]
        options: {create: true}
