# Adds evenkeel to Argo CD's application controller. List it under "components".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../parts/sidecar
resources:
- networkpolicy.yaml
configMapGenerator:
# Add EVENKEEL_SOURCE and others with "behavior: merge".
- name: evenkeel
  literals:
  - EVENKEEL_LOG_FORMAT=json
