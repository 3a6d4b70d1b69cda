# It stands for an operator of your own, which knows nothing of warmlog.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: operator
rules:
  - {apiGroups: [""], resources: [pods, secrets], verbs: [list, watch]}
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
kind: Deployment
metadata:
  name: operator
spec:
  replicas: 2
  # An old pod stays until the new one has had time to copy its state.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: shop, component: operator}
  template:
    metadata:
      labels: {app: shop, component: operator}
    spec:
      serviceAccountName: operator
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: metrics-proxy
          image: my-proxy
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        - name: manager
          image: my-operator
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: webhook
spec:
  selector:
    matchLabels: {app: shop, component: webhook}
  template:
    metadata:
      labels: {app: shop, component: webhook}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: webhook
          image: my-webhook
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
