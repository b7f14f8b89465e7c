# Goes in once its CRD is established and the operator is ready.
apiVersion: lighthouse.example.com/v1
kind: Beacon
metadata:
  name: harbour
spec:
  colour: green
  periodSeconds: 6
