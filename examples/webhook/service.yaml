apiVersion: v1
kind: Service
metadata:
  name: greeter
  namespace: webhook-example
  annotations:
    # This line is all it takes: evenkeel issues the certificate into this
    # Secret, and gives its CA to whatever in the bundle calls the Service.
    evenkeel.dev/serving-cert: greeter-tls
spec:
  selector:
    app: greeter
  ports:
    - port: 8443
