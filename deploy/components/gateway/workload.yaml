apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: warmlog
          volumeMounts:
            - {name: warmlog-gateway, mountPath: /run/warmlog}
      volumes:
        # In memory, so that the token stays off the disk.
        - name: warmlog-gateway
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
