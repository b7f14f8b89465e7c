# Put this in the namespace where evenkeel runs. It goes by the port's name, so
# it finds the sidecars as well as the Deployment.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: evenkeel
spec:
  selector: {}
  podMetricsEndpoints:
  - port: evenkeel
    # A certificate's namespace label must not give way to the pod's.
    honorLabels: true
    relabelings:
    - {targetLabel: job, replacement: evenkeel}
