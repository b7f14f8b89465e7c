apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: lighthouse.v1.0.0
  namespace: placeholder
  annotations:
    description: Keeps beacons lit.
    operatorframework.io/suggested-namespace: lighthouse
spec:
  displayName: Lighthouse
  version: 1.0.0
  minKubeVersion: 1.28.0
  installModes:
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: true}
    - {type: MultiNamespace, supported: false}
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: beacons.lighthouse.example.com, version: v1, kind: Beacon}
  install:
    strategy: deployment
    spec:
      permissions:
        - serviceAccountName: lighthouse-operator
          rules:
            - apiGroups: [lighthouse.example.com]
              resources: [beacons]
              verbs: [get, list, watch, update]
            - apiGroups: [coordination.k8s.io]
              resources: [leases]
              verbs: [get, create, update]
      clusterPermissions:
        - serviceAccountName: lighthouse-operator
          rules:
            - apiGroups: [""]
              resources: [nodes]
              verbs: [get, list, watch]
      deployments:
        - name: lighthouse-operator
          spec:
            replicas: 1
            selector:
              matchLabels: {app: lighthouse-operator}
            template:
              metadata:
                labels: {app: lighthouse-operator}
              spec:
                serviceAccountName: lighthouse-operator
                priorityClassName: lighthouse-critical
                containers:
                  - name: manager
                    # Stands in for an operator: it starts, and does nothing.
                    image: registry.k8s.io/pause:3.10
                    ports:
                      - {name: metrics, containerPort: 8080}
                    env:
                      - name: WATCH_NAMESPACE
                        valueFrom:
                          fieldRef:
                            fieldPath: metadata.annotations['olm.targetNamespaces']
  webhookdefinitions:
    - type: ValidatingAdmissionWebhook
      generateName: beacons.lighthouse.example.com
      deploymentName: lighthouse-operator
      containerPort: 9443
      webhookPath: /validate
      admissionReviewVersions: [v1]
      sideEffects: None
      # A real operator would say Fail. The stand-in does not answer.
      failurePolicy: Ignore
      timeoutSeconds: 2
      rules:
        - apiGroups: [lighthouse.example.com]
          apiVersions: [v1]
          resources: [beacons]
          operations: [CREATE, UPDATE]
