//go:build node

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/gitserver"
	"github.com/evenkeel-dev/evenkeel/test/node"
)

// nodeInstall installs one of the shipped bases as a user would, with only its image
// and settings changed. Its pods read the test's repository from the node's address.
func nodeInstall(e *env, base string, settings ...string) {
	e.T.Helper()
	git := gitserver.NewHTTPS(e.T, e.Repo)
	git.Demand("")
	l, err := net.Listen("tcp", node.Address+":0")
	e.must(err)
	server := &http.Server{Handler: git, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(l) }()
	e.T.Cleanup(func() { _ = server.Close() })

	settings = append(settings, fmt.Sprintf("EVENKEEL_SOURCE=http://%s/repo.git", l.Addr()), "EVENKEEL_NAME=app", "EVENKEEL_NAMESPACE=$NS-app")
	name, tag, _ := strings.Cut(nodeImage, ":")
	e.Apply("kubectl", installBuild(e, fmt.Sprintf(`resources: [manifests/%s]
images: [{name: evenkeel, newName: %s, newTag: %s}]
configMapGenerator: [{name: evenkeel, behavior: merge, literals: ["%s"]}]
`, base, name, tag, strings.Join(settings, `", "`))))
	e.WantField("Namespace/$NS", `.metadata.labels.pod-security\.kubernetes\.io/enforce`, "restricted")
	e.Env = append(e.Env, "EVENKEEL_STATE_NAMESPACE="+e.Namespace)
}

func TestNodeShippedDeployment(t *testing.T) {
	e := newNodeEnv(t)
	app := e.In("$NS-app")
	e.Repo.Commit(files{"web.yaml": nodeDeploymentYAML("web"), "old.yaml": configMapYAML("old", "1")})
	nodeInstall(e, "deployment", "EVENKEEL_INTERVAL=1s")
	e.awaitRolledOut("Deployment/evenkeel-$NS")
	app.AwaitField("Deployment/web", ".status.availableReplicas", "1")
	app.Patch("kubectl-edit", "ConfigMap/old", "{data: {value: x}}")
	app.AwaitField("ConfigMap/old", ".data.value", "1")
	e.Repo.Remove("old.yaml")
	app.AwaitGone("ConfigMap/old")
	e.Eventually("status is well", func() bool { return e.Evenkeel("status").Code() == 0 })
	e.WantField("Pod/"+e.List("Pod")[0].GetName(), ".status.containerStatuses[0].restartCount", "0")
}

func TestNodeShippedCronJob(t *testing.T) {
	e := newNodeEnv(t)
	e.Repo.Commit(files{"web.yaml": nodeDeploymentYAML("web")})
	nodeInstall(e, "cronjob")
	e.Patch("test", "CronJob/evenkeel-$NS", `{spec: {schedule: "* * * * *"}}`)
	e.Eventually("a run has succeeded", func() bool { return e.Field("CronJob/evenkeel-$NS", ".status.lastSuccessfulTime") != "" })
	e.In("$NS-app").WantField("Deployment/web", ".status.availableReplicas", "1")
	for _, job := range e.List("Job") {
		e.WantField("Job/"+job.GetName(), ".status.failed", "")
	}
	e.Evenkeel("status").Exit(0)
}

func TestNodeCARotationFailsNoCall(t *testing.T) {
	e := newNodeEnv(t)
	hook := nodeDeploymentYAML("hook", `args: [webhook, /tls, "`+certsAnswer+`"]`, "volumeMounts: [{name: tls, mountPath: /tls}]",
		"readinessProbe: {httpGet: {port: 8443, scheme: HTTPS}, periodSeconds: 1}")
	e.Repo.Commit(files{
		"service.yaml": certsService + "  selector: {app: hook}\n", "webhook.yaml": certsWebhook,
		"hook.yaml": strings.Replace(hook, "replicas: 1", "replicas: 2", 1) + "      volumes: [{name: tls, secret: {secretName: hook-tls}}]\n",
	})
	run := e.Run("--ca-overlap=1s").AwaitSays("msg=healthy")
	call := certsCaller(e, "$NS")
	e.Eventually("the webhook answers", func() bool { return call() == nil })
	ca := certsCABundle(e)

	calling, stopCalling := context.WithCancel(t.Context())
	var caller sync.WaitGroup
	defer caller.Wait()
	defer stopCalling()
	caller.Go(func() {
		tick := time.NewTicker(50 * time.Millisecond)
		defer tick.Stop()
		calls := 0
		for ; calling.Err() == nil; <-tick.C {
			calls++
			if err := call(); err != nil {
				t.Errorf("call %d failed: %v", calls, err)
			}
		}
		t.Logf("the API server made %d calls", calls)
	})

	e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
	run.AwaitSays("switched to the new CA")
	e.Eventually("the old CA is gone", func() bool { return certsTrusted(e) == 1 })
	certsWant(e, 1, 2)
	if certsCABundle(e) == ca {
		t.Error("the CA is the old one")
	}
	// The calls go on while the API server learns to do without the old CA.
	e.awaitRenewals(2)
}
