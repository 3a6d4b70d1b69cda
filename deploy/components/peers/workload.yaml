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
            - {name: warmlog-peers, containerPort: 9471}
          volumeMounts:
            - {name: warmlog-peers, mountPath: /etc/warmlog-peers, readOnly: true}
      volumes:
        - name: warmlog-peers
          secret: {secretName: warmlog-peers}
