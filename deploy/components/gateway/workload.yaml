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
            - {name: GATEWAY_KUBECONFIG, value: /run/warmlog/kubeconfig}
          volumeMounts:
            - {name: warmlog-gateway, mountPath: /run/warmlog}
      volumes:
        # In memory, so that a full disk cannot keep the kubeconfig from being written.
        - name: warmlog-gateway
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
