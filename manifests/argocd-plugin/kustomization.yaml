# Adds the evenkeel plugin to Argo CD's repo server. List it under "components".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
- name: evenkeel-plugin
  files:
  - plugin.yaml
patches:
- path: sidecar.yaml
  target: {kind: Deployment, name: argocd-repo-server}
