# Each object spells out defaults, empty values and odd quantities, so that
# dropping a field is sometimes a change and sometimes none.
apiVersion: v1
kind: Namespace
metadata: {name: lab, labels: {kubernetes.io/metadata.name: lab, team: a}, annotations: {}}
spec: {finalizers: [kubernetes]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: lab, annotations: {note: x}}
spec:
  replicas: 1
  paused: false
  minReadySeconds: 0
  revisionHistoryLimit: 3
  progressDeadlineSeconds: 600
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: false
      automountServiceAccountToken: false
      serviceAccountName: web
      dnsPolicy: ClusterFirst
      securityContext: {}
      nodeSelector: {}
      tolerations: [{key: a, operator: Exists, value: ""}]
      containers:
      - name: web
        image: registry.example.com:5000/web
        imagePullPolicy: Always
        args: []
        ports: [{containerPort: 80}, {containerPort: 81, protocol: TCP}]
        env:
        - {name: EMPTY, value: ""}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name, apiVersion: v1}}}
        - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1000m}}}
        resources: {limits: {cpu: 1000m, memory: 1024Mi}, requests: {cpu: 0.0001}}
        readinessProbe: {httpGet: {port: 80, path: /, scheme: HTTP}, periodSeconds: 10, timeoutSeconds: 2}
        livenessProbe: {grpc: {port: 81}}
      - {name: side, image: "side:1", imagePullPolicy: Always}
      volumes:
      - {name: a, secret: {secretName: s, defaultMode: 420}}
      - {name: b, hostPath: {path: /b, type: ""}}
      - {name: c, emptyDir: {}}
      - name: d
        projected:
          sources:
          - serviceAccountToken: {path: t, expirationSeconds: 3600}
          - downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.name}}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: lab}
spec:
  serviceName: db
  podManagementPolicy: OrderedReady
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "db:1"}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], volumeMode: Filesystem, resources: {requests: {storage: 1024Mi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: lab}
spec:
  updateStrategy: {rollingUpdate: {maxUnavailable: 1}}
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: agent, image: "agent:latest", imagePullPolicy: Always}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once, namespace: lab}
spec:
  backoffLimit: 6
  parallelism: 1
  template:
    spec: {restartPolicy: Never, containers: [{name: once, image: "once:1", args: [go]}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: often, namespace: lab}
spec:
  schedule: "0 0 * * *"
  suspend: false
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 6
      template:
        spec: {restartPolicy: Never, containers: [{name: often, image: "often:1"}]}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: lab}
spec:
  type: NodePort
  sessionAffinity: ClientIP
  selector: {app: web}
  ports: [{name: a, port: 80, targetPort: 80, nodePort: 30080}, {name: b, port: 81, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: lab}
spec: {clusterIP: None, ipFamilyPolicy: SingleStack, publishNotReadyAddresses: false, selector: {app: db}, ports: [{port: 5432}]}
---
apiVersion: v1
kind: Secret
metadata: {name: s, namespace: lab}
type: Opaque
data: {a: YQ==, empty: ""}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sealed, namespace: lab, labels: {a: ""}}
immutable: true
data: {a: b}
binaryData: {}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: lab}
spec: {limits: [{type: Container, max: {cpu: 2000m}, min: {memory: 1Mi}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: view, namespace: lab}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: User, name: a}, {kind: ServiceAccount, name: web, apiGroup: ""}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web, namespace: lab}
spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{ports: [{port: 80}]}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web, namespace: lab}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 1
  maxReplicas: 3
  behavior: {scaleDown: {selectPolicy: Max}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: lab}
webhooks:
- name: lab.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 10
  namespaceSelector: {}
  clientConfig: {service: {name: web, namespace: lab, port: 443}}
  rules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lab}
provisioner: example.com/disk
reclaimPolicy: Delete
parameters: {speed: high}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.none.example.com}
spec:
  group: none.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: false
  service: {name: web, namespace: lab, port: 443}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.lab.example.com}
spec:
  group: lab.example.com
  scope: Namespaced
  preserveUnknownFields: false
  names: {kind: Widget, plural: widgets, singular: widget}
  versions:
  - name: v1
    served: true
    storage: true
    deprecated: false
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: integer, default: 3}
              free: {x-kubernetes-preserve-unknown-fields: true}
              id: {type: string, default: none, maxLength: 9, x-kubernetes-validations: [{rule: self == oldSelf, message: field is immutable}]}
              parts: {type: array, items: {type: object, properties: {colour: {type: string, default: red}, label: {type: string}}}}
---
apiVersion: lab.example.com/v1
kind: Widget
metadata: {name: w, namespace: lab, labels: {}}
spec: {size: 3, id: w1, free: {a: [1, {b: false}], c: d}, parts: [{label: ""}, {colour: red}, {colour: blue}]}
