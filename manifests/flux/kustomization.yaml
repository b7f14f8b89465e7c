# Adds evenkeel to Flux's kustomize-controller. List it under "components".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../parts/sidecar
resources:
- networkpolicy.yaml
configMapGenerator:
# The source that flux bootstrap sets up; change it with "behavior: merge".
- name: evenkeel
  namespace: flux-system
  literals:
  - EVENKEEL_SOURCE=flux://flux-system/flux-system
  - EVENKEEL_NAME=flux-system
  - EVENKEEL_LOG_FORMAT=json
