apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: beacons.lighthouse.example.com
spec:
  group: lighthouse.example.com
  scope: Namespaced
  names: {kind: Beacon, plural: beacons, singular: beacon}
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
              required: [colour]
              properties:
                colour: {type: string, enum: [white, red, green]}
                periodSeconds: {type: integer, minimum: 1}
