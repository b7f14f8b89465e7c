apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
      annotations:
        # The pods restart when the Secret changes, and only then.
        checksum/secret: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum }}
    spec:
      containers:
      - name: guestbook
        image: {{ .Values.image }}
        env:
        - name: GREETING
          value: {{ .Values.greeting | quote }}
        volumeMounts:
        - name: secret
          mountPath: /etc/guestbook
      volumes:
      - name: secret
        secret:
          secretName: {{ .Release.Name }}
