apiVersion: metacontroller.k8s.io/v1alpha1
kind: CompositeController
metadata:
  name: shared-secret
spec:
  generateSelector: true
  parentResource: {apiVersion: example.com/v1, resource: sharedsecrets}
  childResources:
    - apiVersion: v1
      resource: secrets
      updateStrategy: {method: InPlace}
  hooks:
    customize:
      webhook: {url: "http://127.0.0.1:8080/customize"}
    sync:
      webhook: {url: "http://127.0.0.1:8080/sync"}
    finalize:
      webhook: {url: "http://127.0.0.1:8080/finalize"}
