# Stand-ins with what the components rely on: the workloads' names, their own
# container, and their volumes.
apiVersion: v1
kind: ServiceAccount
metadata: {name: neighbour}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: neighbour}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: neighbour}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kustomize-controller}
spec:
  selector: {matchLabels: {app: kustomize-controller}}
  template:
    metadata: {labels: {app: kustomize-controller}}
    spec:
      serviceAccountName: neighbour
      volumes: [{name: temp, emptyDir: {}}]
      containers:
      - name: own
        image: neighbour
        securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: argocd-application-controller}
spec:
  selector: {matchLabels: {app: argocd-application-controller}}
  template:
    metadata: {labels: {app: argocd-application-controller}}
    spec:
      serviceAccountName: neighbour
      volumes: [{name: argocd-home, emptyDir: {}}]
      containers:
      - name: own
        image: neighbour
        securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: argocd-repo-server}
spec:
  selector: {matchLabels: {app: argocd-repo-server}}
  template:
    metadata: {labels: {app: argocd-repo-server}}
    spec:
      serviceAccountName: neighbour
      volumes: [{name: var-files, emptyDir: {}}, {name: plugins, emptyDir: {}}]
      containers:
      - name: own
        image: neighbour
        securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
