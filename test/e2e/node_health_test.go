//go:build node

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/node"
)

func TestNodeContainerThatExitsIsNeverHealthy(t *testing.T) {
	for name, web := range map[string]string{
		"at once":     nodeDeploymentYAML("web", `args: [exit, "3", 0s]`),
		"after 5s":    nodeDeploymentYAML("web", `args: [exit, "3", 5s]`),
		"StatefulSet": strings.Replace(nodeDeploymentYAML("web", `args: [exit, "3", 2s]`), "Deployment", "StatefulSet", 1),
		"DaemonSet":   strings.NewReplacer("Deployment", "DaemonSet", "  replicas: 1\n", "").Replace(nodeDeploymentYAML("web", `args: [exit, "3", 2s]`)),
		"sidecar": nodeDeploymentYAML("web", `args: [serve, "200"]`, "readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}") +
			`      initContainers: [{name: sidecar, image: "` + node.WorkloadImage + `", restartPolicy: Always, args: [exit, "3", 5s]}]`,
	} {
		t.Run(name, func(t *testing.T) {
			e := newNodeEnv(t)
			e.Repo.Commit(files{"old.yaml": configMapYAML("old", "1")})
			e.Sync().Exit(0)
			e.Repo.Remove("old.yaml")
			e.Repo.Commit(files{"web.yaml": web})
			sync := e.Start(e.Args("sync")...)
			pod := e.podRef("web")
			e.Eventually("it has been restarted twice", func() bool {
				return !sync.Running() || strings.ContainsAny(e.Field(pod, ".status..restartCount"), "23456789")
			})
			sync.Stop().Exit(1).Says("not pruned: $NS/ConfigMap/old")
			e.Sync("--timeout=0s").Exit(1).Says("exited with code 3")
			e.Get("ConfigMap/old")
		})
	}
}

func TestNodeContainerThatStaysUpCountsAfterTenSeconds(t *testing.T) {
	e := newNodeEnv(t)
	e.Repo.Commit(files{"web.yaml": nodeDeploymentYAML("web")})
	sync := e.Sync().Exit(0).Prints("synced, healthy")
	if ran := sync.ended.Sub(e.startedAt("web")); ran < 10*time.Second {
		t.Errorf("healthy after %s", ran)
	}
	e.Sync("--timeout=0s").Exit(0).Wrote(0)
	e.Evenkeel("status").Exit(0)
}

func TestNodeCausesBeforeAContainerStarts(t *testing.T) {
	e := newNodeEnv(t)
	d := nodeDeploymentYAML
	e.Apply("test", `{apiVersion: v1, kind: Secret, metadata: {name: given}}`)
	e.Repo.Commit(files{"all.yaml": unboundClaimYAML +
		d("secret", "volumeMounts: [{name: v, mountPath: /v}]") + "      volumes: [{name: v, secret: {secretName: absent}}]\n" +
		d("init", "volumeMounts: [{name: v, mountPath: /v}]") + "      volumes: [{name: v, configMap: {name: absent}}]\n" +
		`      initContainers: [{name: first, image: "` + node.WorkloadImage + `", args: [exit, "0", 0s]}]` + "\n" +
		d("env", "envFrom: [{configMapRef: {name: absent}}]") +
		d("key", "env: [{name: A, valueFrom: {secretKeyRef: {name: given, key: absent}}}]") +
		d("large", "resources: {requests: {cpu: 100000}}") +
		d("claim") + "      volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]\n" +
		deploymentYAML("pull", "127.0.0.1:1/absent:1")})
	e.Sync("--wait=false").Exit(0)
	e.awaitCauses(
		unreadiness{"Deployment/secret", `FailedMount: MountVolume.SetUp failed for volume "v" : secret "absent" not found`},
		unreadiness{"Deployment/init", `configmap "absent" not found`},
		unreadiness{"Deployment/env", `CreateContainerConfigError: configmap "absent" not found`},
		unreadiness{"Deployment/key", "couldn't find key absent in Secret $NS/given"},
		unreadiness{"Deployment/large", "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu"},
		unreadiness{"Deployment/claim", `claim data has no volume: ProvisioningFailed: storageclass.storage.k8s.io "absent" not found`},
		unreadiness{"Deployment/pull", "connection refused"},
	)

	// A missing input is no reason to stop waiting.
	e.Repo.Commit(files{"all.yaml": d("secret", "volumeMounts: [{name: v, mountPath: /v}]") + "      volumes: [{name: v, secret: {secretName: absent}}]\n"})
	sync := e.Start(e.Args("sync")...).AwaitSays("waiting for $NS/Deployment/secret")
	e.Apply("operator", `{apiVersion: v1, kind: Secret, metadata: {name: absent}}`)
	sync.Exit(0)
}

func TestNodeCausesOfContainersThatRun(t *testing.T) {
	e := newNodeEnv(t)
	d := nodeDeploymentYAML
	const fails = `{exec: {command: [workload, exit, "1", 0s]}`
	word := func(key string) string {
		return "env: [{name: WORD, valueFrom: {secretKeyRef: {name: given, key: " + key + "}}}]"
	}
	e.Apply("test", `{apiVersion: v1, kind: Secret, metadata: {name: given}, stringData: {text: `+secretMarker+`, binary: "`+secretMarker+`\0"}}`)
	e.Repo.Commit(files{"all.yaml": d("http", `args: [serve, "503"]`, "readinessProbe: {httpGet: {port: 8080}, periodSeconds: 2}") +
		d("startup", "startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 2, failureThreshold: 1000}") +
		d("liveness", "livenessProbe: {httpGet: {port: 8080}, periodSeconds: 2, failureThreshold: 1}") +
		d("memory", "args: [grow]", "resources: {limits: {memory: 64Mi}}") +
		d("command", "command: [nothing]") +
		d("exec", "readinessProbe: "+fails+", periodSeconds: 3, timeoutSeconds: 30}", word("text")) +
		d("hook", "lifecycle: {postStart: "+fails+"}}", word("text")) +
		d("output", `args: [exit, "3", 0s]`, "terminationMessagePolicy: FallbackToLogsOnError", word("text")) +
		d("binary", word("binary"))})
	e.Sync("--wait=false").Exit(0)
	e.awaitCauses(
		unreadiness{"Deployment/http", "readiness probe failed: HTTP probe failed with statuscode: 503"},
		unreadiness{"Deployment/startup", "startup probe failed: connection refused"},
		unreadiness{"Deployment/liveness", "liveness probe failed: connection refused"},
		unreadiness{"Deployment/memory", "exited with code 137: OOMKilled"},
		unreadiness{"Deployment/command", "executable file not found"},
		unreadiness{"Deployment/exec", "readiness probe failed"},
		unreadiness{"Deployment/hook", "its postStart hook failed"},
		unreadiness{"Deployment/output", "exited with code 3"},
		unreadiness{"Deployment/binary", "environment variable"},
	)
	e.Sync("--timeout=0s").Exit(1).Omits(secretMarker)
}

func TestNodeWaitEndsForAnInvalidImageName(t *testing.T) {
	for name, text := range map[string]string{
		"Deployment": deploymentYAML("web", "Web:1:2"),
		"Pod":        `{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: main, image: "Web:1:2"}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			e := newNodeEnv(t)
			e.Await("ServiceAccount/default")
			e.Repo.Commit(files{"web.yaml": text})
			e.Sync("--timeout=1h").Exit(1).Says("InvalidImageName", "can never start")
			e.Repo.Edit("web.yaml", "Web:1:2", node.WorkloadImage)
			e.Sync().Exit(0)
		})
	}
}
