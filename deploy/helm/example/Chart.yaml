apiVersion: v2
name: example
description: An operator with two Deployments, of which one gets the sidecar.
version: 0.1.0
dependencies:
  - {name: warmlog, version: 0.1.0, repository: "file://../warmlog"}
