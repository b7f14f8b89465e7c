# evenkeel run, with rights in one existing namespace, which your kustomization names.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: default
resources:
- ../parts/identity
- ../parts/loop
- rbac.yaml
