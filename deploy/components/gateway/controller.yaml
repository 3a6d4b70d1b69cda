# What the controller's container gains. kustomize copies from this object, and leaves it out of the output.
apiVersion: warmlog/v1
kind: WarmlogController
metadata:
  name: warmlog-controller
  annotations: {config.kubernetes.io/local-config: "true"}
host: {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
port: {name: KUBERNETES_SERVICE_PORT, value: "9472"}
# Admission mounts the real service account only in the containers that have nothing at this path.
mount: {name: warmlog-gateway, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
