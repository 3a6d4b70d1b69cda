apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sharedsecrets.example.com
spec:
  group: example.com
  # Whoever may create one can read any Secret, so no namespace's own users may.
  scope: Cluster
  names: {plural: sharedsecrets, singular: sharedsecret, kind: SharedSecret}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Copies, type: integer, jsonPath: .status.copies}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [namespace, name, into]
              properties:
                namespace: {type: string, minLength: 1, description: The namespace of the Secret to copy.}
                name: {type: string, minLength: 1, description: Its name.}
                into:
                  description: The labels that a namespace must have to get a copy.
                  type: object
                  minProperties: 1
                  additionalProperties: {type: string}
            status:
              type: object
              properties:
                phase: {type: string}
                copies: {type: integer}
                observedGeneration: {type: integer}
