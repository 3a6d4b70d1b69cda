# A hook under a Lease, whose pods follow their leader and each keep their store on a volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: counter
namePrefix: counter-
resources: [operator.yaml]
components:
  - ../../components/sidecar
  - ../../components/own-namespace
  - ../../components/lease
  - ../../components/peers
  - ../../components/readiness
  - ../../components/volume
configMapGenerator:
  - name: warmlog
    files: [warmlog.yaml]
