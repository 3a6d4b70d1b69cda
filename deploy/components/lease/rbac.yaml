apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: warmlog-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [warmlog-lease]
    verbs: [get, update]
  # RBAC cannot hold `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: warmlog-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: warmlog-lease}
subjects:
  - {kind: ServiceAccount, name: that-of-the-pod}
