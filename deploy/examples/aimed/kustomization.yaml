# Two Deployments, of which one gets the sidecar. It gives the same pod as the example chart.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
namePrefix: shop-
resources: [operator.yaml]
components:
  - aim
  - ../../components/aimed-sidecar
  - ../../components/own-namespace
  - ../../components/gateway
  - ../../components/seeded
  - ../../components/encryption
configMapGenerator:
  - name: warmlog
    files: [warmlog.yaml]
