# evenkeel run --assist, beside the controller that applies the repository. It
# uses that pod's ServiceAccount, which both neighbours make an administrator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- path: sidecar.yaml
  target: {kind: Deployment, name: kustomize-controller}
- path: sidecar.yaml
  target: {kind: StatefulSet, name: argocd-application-controller}
