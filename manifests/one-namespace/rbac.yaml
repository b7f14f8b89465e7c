# The built-in admin role, in this namespace only: workloads, their configuration
# and their Roles. Whoever holds that role here can install this base.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: admin
subjects:
- kind: ServiceAccount
  name: evenkeel
