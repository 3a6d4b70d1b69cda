apiVersion: v1
kind: Service
metadata:
  name: warmlog-peers
spec:
  # Headless, so that the name stands for every pod.
  clusterIP: None
  # A leader must be followed even while its controller is not ready.
  publishNotReadyAddresses: true
  ports:
    - {name: peers, port: 9471}
