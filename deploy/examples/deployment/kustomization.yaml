# An unchanged controller behind the gateway, whose pods are seeded from each other.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
namePrefix: shop-
resources: [operator.yaml]
components:
  - ../../components/sidecar
  - ../../components/own-namespace
  - ../../components/gateway
  - ../../components/seeded
configMapGenerator:
  - name: warmlog
    files: [warmlog.yaml]
