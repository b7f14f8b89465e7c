resources:
- ../base
namespace: store
images:
- name: web
  newName: registry.example.com/shop/web
  newTag: 1.0.0
configMapGenerator:
- name: settings
  behavior: merge
  literals:
  - GREETING=welcome
