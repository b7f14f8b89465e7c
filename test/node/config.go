package node

import (
	"errors"
	"fmt"
	"os"
)

const (
	containerdFile = dir + "/containerd.toml"
	kubeletFile    = dir + "/kubelet.yaml"
	networkDir     = dir + "/net.d"
)

// containerdConfig takes the directory of the CNI plugins.
const containerdConfig = `version = 2
root = "/var/lib/containerd"
state = "/run/containerd"
[grpc]
address = "` + socket + `"
[plugins."io.containerd.internal.v1.opt"]
path = "` + dir + `/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + WorkloadImage + `"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %q
conf_dir = "` + networkDir + `"
`

const networkConfig = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "` + bridge + `",
  "ipam": {"type": "host-local", "subnet": "` + podCIDR + `", "gateway": "` + Address + `", "routes": [{"dst": "` + serviceCIDR + `"}]}
}]}`

// kubeletConfig keeps the kubelet from managing the machine: its cgroups, kernel
// settings, packet filter and disks.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://` + socket + `
enableServer: false
healthzPort: 0
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
volumePluginDir: ` + dir + `/volume-plugins
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
resolvConf: ""
# Nothing answers there. Without an address, every pod gets warnings.
clusterDNS: [10.96.0.10]
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%"}
`

func writeConfig() error {
	return errors.Join(
		os.MkdirAll(networkDir, 0o755),
		os.WriteFile(networkDir+"/pods.conflist", []byte(networkConfig), 0o644),
		os.WriteFile(containerdFile, fmt.Appendf(nil, containerdConfig, pluginDir()), 0o644),
		os.WriteFile(kubeletFile, []byte(kubeletConfig), 0o644),
	)
}
