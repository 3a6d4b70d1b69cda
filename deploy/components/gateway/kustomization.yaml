# Points the pod's first container at the gateway.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {group: apps}
    path: workload.yaml
  # Only the two containers mount the file, so anyone may read it, and the controller may run as any user.
  - target: {group: apps}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: warmlog}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--gateway=9472"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--gateway-kubeconfig=$(GATEWAY_KUBECONFIG)"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--gateway-kubeconfig-mode=0644"}
# A patch would need to know the container's name.
replacements:
  - source:
      group: apps
      fieldPath: spec.template.spec.initContainers.[name=warmlog].env.[name=GATEWAY_KUBECONFIG].value
    targets:
      - select: {group: apps}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=KUBECONFIG].value"]
        options: {create: true}
  - source:
      group: apps
      fieldPath: spec.template.spec.initContainers.[name=warmlog].volumeMounts.[name=warmlog-gateway].mountPath
    targets:
      - select: {group: apps}
        fieldPaths: ["spec.template.spec.containers.0.volumeMounts.[name=warmlog-gateway].mountPath"]
        options: {create: true}
