# Installs evenkeel. Set the image and the repository, then: kubectl apply -k examples/install
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evenkeel-system
resources:
- ../../manifests/deployment
images:
- name: evenkeel
  newName: registry.example.com/evenkeel
  newTag: dev
configMapGenerator:
- name: evenkeel
  behavior: merge
  literals:
  - EVENKEEL_SOURCE=https://git.example.com/platform.git
  - EVENKEEL_NAME=platform
