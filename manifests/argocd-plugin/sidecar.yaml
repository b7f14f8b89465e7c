# A JSON patch appends. A merge patch would put the sidecar first, where kubectl
# and other patches expect the pod's own container.
- op: add
  path: /spec/template/spec/containers/-
  value:
    name: evenkeel
    image: evenkeel
    command: [/var/run/argocd/argocd-cmp-server]
    resources:
      requests: {cpu: 50m, memory: 128Mi}
      limits: {memory: 1Gi}
    securityContext:
      runAsNonRoot: true
      runAsUser: 999
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
    volumeMounts:
    - {name: var-files, mountPath: /var/run/argocd}
    - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
    - {name: evenkeel-plugin, mountPath: /home/argocd/cmp-server/config/plugin.yaml, subPath: plugin.yaml}
    # Never the repo server's own /tmp, which holds every repository.
    - {name: evenkeel-tmp, mountPath: /tmp}
- op: add
  path: /spec/template/spec/volumes/-
  value: {name: evenkeel-plugin, configMap: {name: evenkeel-plugin}}
- op: add
  path: /spec/template/spec/volumes/-
  value: {name: evenkeel-tmp, emptyDir: {}}
