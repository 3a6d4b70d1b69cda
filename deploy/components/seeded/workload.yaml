apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: warmlog
          env:
            - {name: PEERS, value: warmlog-peers}
          ports:
            - {name: warmlog-admin, containerPort: 9471}
          resources:
            requests: {ephemeral-storage: 1Gi}
          volumeMounts:
            - {name: warmlog-seed, mountPath: /etc/warmlog-seed, readOnly: true}
      volumes:
        # Twice the default maxSize. Past this the kubelet evicts the pod, controller and all.
        - name: warmlog-store
          emptyDir: {sizeLimit: 2Gi}
        - name: warmlog-seed
          secret: {secretName: warmlog-seed}
