apiVersion: evenkeel.dev/v1
kind: Config
bundles:
  - name: lighthouse
    path: bundle
    # No namespace is given, so the one that the CSV suggests is used.
    resources:
      - site
    patches:
      - patch: |
          apiVersion: apps/v1
          kind: Deployment
          metadata:
            name: lighthouse-operator
          spec:
            template:
              spec:
                containers:
                  - name: manager
                    env:
                      - name: LOG_LEVEL
                        value: debug
                    resources:
                      limits:
                        memory: 128Mi
