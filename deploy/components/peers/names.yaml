# So that PEERS follows a namePrefix.
nameReference:
  - kind: Service
    fieldSpecs:
      - {group: apps, path: spec/template/spec/initContainers/env/value}
