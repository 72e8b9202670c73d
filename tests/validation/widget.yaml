# A CRD that uses each feature of the schema language, and a resource that it accepts.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.mutations.example.com}
spec:
  group: mutations.example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          x-kubernetes-validations: [{rule: "!self.metadata.name.contains('.')"}]
          properties:
            status: {type: object, properties: {phase: {type: string}}}
            spec:
              type: object
              required: [owner, mode]
              x-kubernetes-validations:
                - {rule: self.least <= self.most, message: least is above most, fieldPath: .least}
                - {rule: "!has(self.namespace) || self.namespace != 'a.b'"}
                - {rule: "!has(self.ratio) || self.ratio * 2.0 < 3.0"}
                - {rule: "!has(self.dash__dash__name) || self.dash__dash__name.lowerAscii() == 'x'"}
              properties:
                owner:
                  type: string
                  maxLength: 20
                  x-kubernetes-validations: [{rule: self == oldSelf, message: owner is immutable}]
                mode: {type: string, enum: [Fast, Safe], default: Safe}
                least: {type: integer, minimum: 0, default: 1}
                most: {type: integer, format: int32, maximum: 100000, exclusiveMaximum: true}
                even: {type: integer, multipleOf: 2}
                ratio: {type: number}
                enabled: {type: boolean, default: false}
                namespace: {type: string, maxLength: 63}
                dash-name: {type: string, maxLength: 63}
                word: {type: string, minLength: 2, pattern: '^[[:alpha:]]\pL*$'}
                note: {type: string, nullable: true, default: none}
                port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], pattern: "^[a-z]+$"}
                since: {type: string, format: date-time}
                day: {type: string, format: date}
                every:
                  type: string
                  format: duration
                  x-kubernetes-validations: [{rule: "self >= duration('1m')"}]
                address: {type: string, format: ipv4, maxLength: 70, x-kubernetes-validations: [{rule: isIP(self)}]}
                network: {type: string, format: cidr}
                link: {type: string, format: uri}
                host: {type: string, format: hostname}
                blob: {type: string, format: byte}
                tags:
                  type: array
                  maxItems: 3
                  x-kubernetes-list-type: set
                  x-kubernetes-validations: [{rule: self == oldSelf}]
                  items: {type: string, maxLength: 70}
                parts:
                  type: array
                  minItems: 1
                  maxItems: 10
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  x-kubernetes-validations: [{rule: "self.all(part, part.weight < 1000)"}]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      weight: {type: integer, default: 1, x-kubernetes-validations: [{rule: self >= oldSelf}]}
                limits: {type: object, maxProperties: 2, additionalProperties: {type: integer}}
                source:
                  type: object
                  oneOf: [{required: [git]}, {required: [image]}]
                  properties: {git: {type: string}, image: {type: string}}
                tuning: {type: object, default: {}, properties: {level: {type: integer, default: 3}}}
                values: {type: object, x-kubernetes-preserve-unknown-fields: true}
                steps: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: object}}
                mixed:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties: {known: {type: object, properties: {a: {type: string}}}}
                child: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: mutations.example.com/v1
kind: Widget
metadata: {name: widget, labels: {a: b}}
spec:
  owner: blue
  mode: Fast
  least: 2
  most: 5
  even: 4
  ratio: 1
  enabled: true
  namespace: a
  dash-name: X
  word: aé
  note: text
  port: http
  since: "2024-01-02T03:04:05Z"
  day: "2024-01-02"
  every: 5m
  address: 192.0.2.1
  network: 10.0.0.0/8
  link: https://example.com/a
  host: a.example.com
  blob: Yg==
  tags: [a, b]
  parts: [{name: a, weight: 5}, {name: b}]
  limits: {a: 1, b: 2}
  source: {git: a}
  tuning: {level: 1}
  values: {any: {thing: [1]}}
  steps: [{any: thing}]
  mixed: {known: {a: b}}
  child: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a: b}}, data: {a: b}}
