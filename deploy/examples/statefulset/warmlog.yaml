controllers:
  - for: replicasets.apps
    owns: [pods]
    hook: http://127.0.0.1:8080/
    revision: v1
