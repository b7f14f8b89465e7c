# evenkeel run, with rights over the whole cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evenkeel-system
resources:
- ../parts/cluster-admin
- ../parts/identity
- ../parts/loop
