# It stands for a hook of your own, which listens on port 8080.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: operator
# What warmlog reads. The operator's own writes come on top.
rules:
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}
subjects:
  - {kind: ServiceAccount, name: operator}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: operator
spec:
  replicas: 2
  serviceName: operator
  volumeClaimTemplates: []
  selector:
    matchLabels: {app: counter-operator}
  template:
    metadata:
      labels: {app: counter-operator}
    spec:
      serviceAccountName: operator
      containers:
        - name: hook
          image: my-operator
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
