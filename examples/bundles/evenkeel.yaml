apiVersion: evenkeel.dev/v1
kind: Config
bundles:
- name: shop
  path: shop
  namespace: market
  dependsOn: [platform]
  resources: [quota.yaml]
  patches:
  - target: {kind: Deployment, name: web}
    patch: |
      spec:
        template:
          spec:
            priorityClassName: market-critical
  ignore:
  - kind: Deployment
    path: spec.replicas

- name: platform
  path: platform
