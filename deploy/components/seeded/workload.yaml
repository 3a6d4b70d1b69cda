apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: warmlog
          resources:
            requests: {ephemeral-storage: 1Gi}
      volumes:
        # Twice the default maxSize. Past this the kubelet evicts the pod, controller and all.
        - name: warmlog-store
          emptyDir: {sizeLimit: 2Gi}
