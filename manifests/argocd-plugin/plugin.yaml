# With no discovery rule, the plugin renders only Applications that name it.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: evenkeel
spec:
  generate:
    command: [evenkeel]
    args: [render, ., --argocd, --cache-dir=/tmp/cache]
