# An account with which `evenkeel diff` can show an unreviewed branch what it
# would do. It can write nothing, and cannot read Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- rbac.yaml
