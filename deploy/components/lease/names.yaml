# So that LEASE, and the right to it, follow a namePrefix.
nameReference:
  - kind: Role
    fieldSpecs:
      - {group: apps, path: spec/template/spec/initContainers/env/value}
      - {kind: Role, path: rules/resourceNames}
