# Adds evenkeel to Argo CD's application controller. List it under "components", and
# generate a ConfigMap named evenkeel with its settings: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../parts/sidecar
resources:
- networkpolicy.yaml
