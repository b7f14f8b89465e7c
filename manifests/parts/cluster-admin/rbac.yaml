# Operators ship CRDs, webhooks and ClusterRoles, and Kubernetes lets a user grant
# only rights that it holds: whatever can install any operator is an administrator.
# If you know what the repository holds, bind a narrower ClusterRole instead.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: evenkeel
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
- kind: ServiceAccount
  name: evenkeel
