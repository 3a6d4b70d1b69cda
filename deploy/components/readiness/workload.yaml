apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: warmlog
          readinessProbe:
            httpGet: {path: /readyz, port: 9470}
            periodSeconds: 2
            timeoutSeconds: 2
