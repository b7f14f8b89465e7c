{{- $ca := genCA "guestbook-ca" 365 }}
{{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $cert := genSignedCert $host nil (list $host) 90 $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  password: {{ .Values.password | default (randAlphaNum 24) | b64enc }}
  ca.crt: {{ $ca.Cert | b64enc }}
  tls.crt: {{ $cert.Cert | b64enc }}
  tls.key: {{ $cert.Key | b64enc }}
