resources:
- web.yaml
labels:
- pairs:
    app: web
  includeSelectors: true
configMapGenerator:
- name: settings
  literals:
  - GREETING=hello
