apiVersion: v1
kind: ServiceAccount
metadata:
  name: evenkeel
---
# All that evenkeel needs for itself. Rights over what it deploys are bound
# separately, so that they can be narrowed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel-state
rules:
# Inventories, migration records and backups, and values that charts generated.
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get, list, watch, create, update, patch, delete]
# One Lease a bundle keeps replicas and overlapping runs apart.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, patch, delete]
# What happened, for kubectl events. A repeat is counted with a patch.
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel-state
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: evenkeel-state
subjects:
- kind: ServiceAccount
  name: evenkeel
