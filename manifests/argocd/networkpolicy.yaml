# Lets Prometheus reach the sidecar. A policy shuts the ports that none lists, so
# the controller's own metrics are here too, in case Argo CD's policies are absent.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: evenkeel-metrics
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: argocd-application-controller}
  ingress:
  - from: [{namespaceSelector: {}}]
    ports: [{port: 8082}, {port: 9750}]
