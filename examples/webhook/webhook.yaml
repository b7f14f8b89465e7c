apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: webhook-example
webhooks:
  - name: greeter.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    # No caBundle: it is injected.
    clientConfig:
      service: {name: greeter, namespace: webhook-example, port: 8443, path: /always-deny}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: webhook-example
    objectSelector:
      matchLabels:
        example.com/ask: greeter
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
