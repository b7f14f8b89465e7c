# Lets Prometheus reach the sidecar. A policy shuts the ports that none lists, so
# the controller's own metrics are here too, in case Flux's policies are absent.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: evenkeel-metrics
  namespace: flux-system
spec:
  podSelector:
    matchLabels: {app: kustomize-controller}
  ingress:
  - from: [{namespaceSelector: {}}]
    ports: [{port: 8080}, {port: 9750}]
