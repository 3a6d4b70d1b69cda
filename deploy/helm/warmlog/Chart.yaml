apiVersion: v2
name: warmlog
description: Adds warmlog to a Deployment or a StatefulSet as a native sidecar.
type: library
version: 0.1.0
