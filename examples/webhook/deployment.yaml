apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
  namespace: webhook-example
spec:
  replicas: 2
  selector:
    matchLabels:
      app: greeter
  template:
    metadata:
      labels:
        app: greeter
    spec:
      containers:
        # Kubernetes' own test webhook. It reads its certificate once, at start.
        - name: webhook
          image: registry.k8s.io/e2e-test-images/agnhost:2.53
          args:
            - webhook
            - --port=8443
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
          readinessProbe:
            httpGet: {path: /readyz, port: 8443, scheme: HTTPS}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: greeter-tls
