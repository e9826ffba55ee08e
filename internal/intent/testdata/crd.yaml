apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size: {type: integer, default: 1}
                enabled: {type: boolean, default: true}
                note: {type: string, default: none, nullable: true}
                # Present even when left out.
                retry:
                  type: object
                  default: {}
                  properties:
                    limit: {type: integer, default: 3}
                    backoff:
                      type: object
                      default: {factor: 4}
                      properties:
                        factor: {type: integer, default: 2}
                        cap: {type: string, default: 1m}
                # Present only when asked for.
                tls:
                  type: object
                  properties:
                    port: {type: integer, default: 443}
                routes:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [path, method]
                  items:
                    type: object
                    required: [path]
                    properties:
                      path: {type: string}
                      method: {type: string, default: GET}
                      weight: {type: integer}
                pools:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      min: {type: integer, default: 0}
                values: {type: object, x-kubernetes-preserve-unknown-fields: true}
