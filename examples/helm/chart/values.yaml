image: registry.k8s.io/pause:3.10
hookImage: busybox:1.37
replicas: 1
greeting: Hello
# Generated if empty.
password: ""
