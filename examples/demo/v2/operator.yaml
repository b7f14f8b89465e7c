apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-operator
spec:
  selector:
    matchLabels: {app: shop-operator}
  template:
    metadata:
      labels: {app: shop-operator}
    spec:
      containers:
      - name: operator
        image: registry.example.com/shop-operator:2.0
        volumeMounts:
        - {name: tls, mountPath: /tls}
      volumes:
      - name: tls
        secret: {secretName: shop-tls}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-webhook
  annotations:
    # evenkeel issues this Secret, and gives its CA to the webhook below.
    evenkeel.dev/serving-cert: shop-tls
spec:
  selector: {app: shop-operator}
  ports:
  - port: 9443
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: shop
webhooks:
- name: widgets.shop.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: shop, name: shop-webhook, port: 9443}
  rules:
  - operations: [CREATE]
    apiGroups: [shop.example.com]
    apiVersions: ["*"]
    resources: [widgets]
