apiVersion: v1
kind: Namespace
metadata:
  name: market
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: market-critical
value: 1000
