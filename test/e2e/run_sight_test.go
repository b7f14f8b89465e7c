package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

const notFollowing = "is not following the cluster"

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func (e *env) awaitMetric(address, sample string) {
	e.T.Helper()
	e.Eventually(sample, func() bool {
		_, body := httpGet(address, "/metrics")
		return hasPhrase(body, sample)
	})
}

func TestRunNoticesARestoreOfEtcd(t *testing.T) {
	e := newPrivateEnv(t, controlplane.Options{NoControllers: true})
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	run := e.Run().AwaitSays("msg=healthy")
	backup := e.CP.BackUp(t)

	for i := range 300 {
		e.Apply("test", configMapYAML("busy", fmt.Sprint(i)))
	}
	last := e.Repo.Commit(files{"a.yaml": configMapYAML("a", "2"), "b.yaml": configMapYAML("b", "2")})
	e.Await("ConfigMap/b")
	e.AwaitField("ConfigMap/a", ".data.value", "2")

	e.CP.Restore(t, backup)
	e.Await("ConfigMap/b")
	e.AwaitField("ConfigMap/a", ".data.value", "2")
	run.AwaitSays("gone back to an earlier state")
	e.Eventually("status is of the last commit", func() bool {
		status := e.Evenkeel("status", "-o", "json")
		return status.Code() == 0 && strings.Contains(status.Stdout(), last)
	})
	e.Delete("ConfigMap/a")
	e.Await("ConfigMap/a")
}

func failWatches(r *http.Request) proxy.Fault {
	if isWatch(r) {
		return proxy.InternalError
	}
	return proxy.None
}

func TestSyncRunsItsHooksAgainAfterARestoreOfEtcd(t *testing.T) {
	e := newPrivateEnv(t, controlplane.Options{NoControllers: true})
	e.Repo.Commit(files{
		"hook.yaml":   withMetadata(configMapYAML("hook", "1"), "annotations: {argocd.argoproj.io/hook: PreSync}"),
		"secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: value}}",
		"web.yaml":    deploymentYAML("web", "web:1"), // It never becomes ready here.
	})
	backup := e.CP.BackUp(t)
	// The sync is to miss its objects, by listing them, before a renewal of the Lease can tell it why.
	e.viaProxy(failWatches)
	sync := e.Start(e.Args("sync", "--lease-duration=1h")...).AwaitSays("waiting for $NS/Deployment/web")

	e.CP.Restore(t, backup)
	e.Await("Deployment/web")
	if runs := strings.Count(sync.Stderr(), "PreSync hooks finished"); runs != 2 {
		t.Errorf("the hooks ran %d times, want once before the restore and once after it", runs)
	}
	e.In(e.State).Get("Secret/evenkeel-digest-key")
}

func TestTheWatchesOfASyncAreNoPartOfItsStatus(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1")})
	e.Kubelet.Set(e.Namespace, kubelet.Unready)
	e.viaProxy(failWatches)
	e.Sync("--timeout=15s").Exit(1).Says(notFollowing)
	e.Evenkeel("status").Prints("unhealthy").Omits(notFollowing)
}

func TestRunNoticesWatchesThatDoNotFollow(t *testing.T) {
	shared := newEnv(t)
	for name, harm := range map[string]proxy.Hook{
		"stalled": func(r *http.Request) proxy.Fault {
			<-r.Context().Done()
			return proxy.LostRequest
		},
		"cut": func(*http.Request) proxy.Fault { return proxy.LostRequest },
		"deaf": func(r *http.Request) proxy.Fault {
			query := r.URL.Query()
			query.Set("resourceVersion", "999999999") // The server waits for it, and ends the watch on time.
			query.Del("sendInitialEvents")
			query.Del("resourceVersionMatch")
			r.URL.RawQuery = query.Encode()
			return proxy.None
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := shared.Another(t)
			e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
			link := e.viaProxy(func(r *http.Request) proxy.Fault {
				if isWatch(r) {
					return harm(r)
				}
				return proxy.None
			})
			address := e.FreeAddress()
			run := e.Run("--listen", address).AwaitSays("msg=healthy")
			e.Patch("kubectl-edit", "ConfigMap/a", `{data: {value: x}}`)
			e.AwaitField("ConfigMap/a", ".data.value", "1")
			run.AwaitSays(notFollowing)
			e.awaitMetric(address, `evenkeel_bundle_watching{bundle="app"} 0`)
			e.Evenkeel("status").Prints(notFollowing)

			link.SetHook(nil)
			link.Disconnect()
			e.awaitMetric(address, `evenkeel_bundle_watching{bundle="app"} 1`)
			e.Evenkeel("status").Exit(0).Omits(notFollowing)
		})
	}
}

func TestAnIdleLoopProvesItsWatchesByWatching(t *testing.T) {
	wantOnlyWatchesWhileIdle(newPrivateEnv(t, controlplane.Options{NoControllers: true}))
}

func TestAnIdleLoopOnlyWatchesWithAnEtcdThatReportsNoProgress(t *testing.T) {
	wantOnlyWatchesWhileIdle(newPrivateEnv(t, controlplane.Options{NoControllers: true, OldEtcd: true}))
}

func wantOnlyWatchesWhileIdle(e *env) {
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	run := e.Run().AwaitSays("msg=healthy")
	e.awaitRenewals(1)
	mark := e.Mark()
	logged := run.Stderr()
	e.Eventually("two rounds have ended", func() bool { return len(e.Requests(mark).For("configmaps")) >= 6 })
	if lists := e.Requests(mark).Where(func(r controlplane.Request) bool { return r.Resource != "leases" && r.Verb != "watch" }); len(lists) > 0 {
		e.T.Errorf("an idle loop asked for %v", lists)
	}
	if run.Stderr() != logged {
		e.T.Errorf("an idle loop logged %q", strings.TrimPrefix(run.Stderr(), logged))
	}
}

func TestRunGoesOnAfterAWriteThatGetsNoAnswer(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	var swallowed atomic.Bool
	e.viaProxy(func(r *http.Request) proxy.Fault {
		if !proxy.IsWrite(r) || !strings.HasSuffix(r.URL.Path, "/configmaps/a") || swallowed.Swap(true) {
			return proxy.None
		}
		<-r.Context().Done()
		return proxy.LostRequest
	})
	e.Run().AwaitSays("no answer in 40s").AwaitSays("msg=healthy")
	e.Get("ConfigMap/a")
}

func TestASlowServerDoesNotCostTheLease(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.viaProxy(func(*http.Request) proxy.Fault {
		time.Sleep(700 * time.Millisecond) // The latency under test.
		return proxy.None
	})
	e.Sync("--lease-duration=1s").Exit(0).Wrote(1).Omits("lost")
}

func TestALeaseThatCannotBeRenewedNamesItsFlag(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.viaProxy(func(r *http.Request) proxy.Fault {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/leases/") {
			return proxy.Unavailable
		}
		return proxy.None
	})
	e.Run("--lease-duration=1s").AwaitSays("--lease-duration")
}

func TestAWriteThatALostLeaseCutsOffIsMadeAgain(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Env = []string{"DISABLE_HTTP2=1"} // HTTP/1.1 gives the cause of a cancel also to a request that is under way.
	var sent, cutOff atomic.Bool
	e.viaProxy(func(r *http.Request) proxy.Fault {
		switch {
		case cutOff.Load() || !proxy.IsWrite(r):
		case strings.HasSuffix(r.URL.Path, "/configmaps/a"):
			sent.Store(true)
			_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has gone.
			<-r.Context().Done()
			cutOff.Store(true)
			return proxy.LostRequest
		case sent.Load() && strings.Contains(r.URL.Path, "/leases/"):
			return proxy.Unavailable
		}
		return proxy.None
	})
	e.Sync("--lease-duration=2s").Exit(0).Omits("error:", "no answer")
	if !cutOff.Load() {
		t.Error("the write was never cut off")
	}
	e.Get("ConfigMap/a")
}

func TestAChartIsNotBlamedForTheServer(t *testing.T) {
	e := newEnv(t)
	e.Apply("test", configMapYAML("base", "there"))
	helmChart(e, "", files{"a.yaml": helmObject("ConfigMap", "a", `found: {{ (lookup "v1" "ConfigMap" .Release.Namespace "base").data.value }}`)})
	link := e.viaProxy(func(r *http.Request) proxy.Fault {
		if strings.HasSuffix(r.URL.Path, "/configmaps/base") {
			return proxy.InternalError
		}
		return proxy.None
	})
	e.Sync("--timeout=1s").Exit(2).Says("injected fault").Omits("over the limit")
	e.Diff().Exit(2).Says("injected fault").Omits("over the limit")

	sync := e.Start(e.Args("sync")...).AwaitSays("injected fault")
	link.SetHook(nil)
	sync.Exit(0)
	e.WantField("ConfigMap/a", ".data.found", "there")
}
