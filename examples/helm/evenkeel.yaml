apiVersion: evenkeel.dev/v1
kind: Config
bundles:
- name: guestbook
  path: chart
  namespace: guestbook
  values: [production.yaml]
  set: [replicas=2]
