apiVersion: v1
kind: Service
metadata:
  name: warmlog-peers
spec:
  # Headless: with no ready peer the name does not resolve, and the first pod lists at once.
  clusterIP: None
  ports:
    - {name: admin, port: 9471}
