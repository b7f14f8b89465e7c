# Who evenkeel is, its settings, and its rights over its own state.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- rbac.yaml
configMapGenerator:
# Each key is a flag's variable. Add EVENKEEL_SOURCE and others with "behavior: merge".
- name: evenkeel
  literals:
  - EVENKEEL_LOG_FORMAT=json
