apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.check.example.com}
spec:
  group: check.example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          x-kubernetes-validations:
            - {rule: "self.metadata.name != 'reserved'", message: the name is reserved}
          properties:
            status:
              type: object
              properties:
                phase: {type: string, enum: [Ready]}
            spec:
              type: object
              required: [owner]
              x-kubernetes-validations:
                - rule: self.min <= self.max
                  messageExpression: "'min %d is above max %d'.format([self.min, self.max])"
                - {rule: "self.tier != 'gold' || has(self.note)", message: gold needs a note, fieldPath: .note}
              properties:
                owner:
                  type: string
                  maxLength: 12
                  pattern: ^[a-z]+$
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: owner is immutable}
                stage:
                  type: string
                  x-kubernetes-validations:
                    - {rule: "oldSelf.hasValue() || self == 'new'", optionalOldSelf: true, message: a widget starts as new}
                min: {type: integer, default: 1, minimum: 0}
                max: {type: integer, format: int32, default: 10}
                ratio: {type: number, maximum: 1}
                tier: {type: string, enum: [gold, plain], default: plain}
                note: {type: string, nullable: true}
                since: {type: string, format: date-time}
                port: {x-kubernetes-int-or-string: true}
                memory:
                  x-kubernetes-int-or-string: true
                  anyOf: [{type: integer}, {type: string}]
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE])?$
                source:
                  type: object
                  oneOf: [{required: [git]}, {required: [image]}]
                  properties: {git: {type: string}, image: {type: string}}
                datastores:
                  type: array
                  maxItems: 5
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    x-kubernetes-validations:
                      - {rule: "!has(self.size) || self.size != 13", message: size is unlucky}
                    properties:
                      name: {type: string}
                      size: {type: integer, maximum: 100}
                      zones: &set {type: array, x-kubernetes-list-type: set, items: {type: string}}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [port, protocol]
                  items:
                    type: object
                    required: [port]
                    properties:
                      port: {type: integer}
                      protocol: {type: string, default: TCP}
                      name: {type: string}
                tags: *set
                args: {type: array, x-kubernetes-list-type: atomic, items: {type: string}}
                steps: {type: array, items: {type: string}}
                matrix: {type: array, items: *set}
                teams: {type: object, additionalProperties: *set}
                extra:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties: {known: *set}
                template:
                  type: object
                  x-kubernetes-embedded-resource: true
                  properties:
                    data: {type: object, additionalProperties: {type: string}}
    - name: v2
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {owners: *set}}
            status: {type: object, properties: {phase: {type: string, enum: [Ready]}}}
    - name: v1alpha1
      served: false
      storage: false
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.check.example.com}
spec:
  group: check.example.com
  names: {kind: Gadget, plural: gadgets}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.selector}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            metadata: {type: object, properties: {name: {type: string, maxLength: 8}}}
