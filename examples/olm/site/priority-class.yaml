# The operator's Deployment names this class, and the bundle does not ship it.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: lighthouse-critical
value: 100000
