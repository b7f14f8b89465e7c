# Skipped, with a warning, on a cluster without the Prometheus operator.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: lighthouse-operator
spec:
  selector:
    matchLabels: {app: lighthouse-operator}
  podMetricsEndpoints:
    - port: metrics
