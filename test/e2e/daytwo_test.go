package e2e

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/state/notices"
	"github.com/evenkeel-dev/evenkeel/test/gitserver"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

func TestABadCommitIsRolledBackAndThenFixed(t *testing.T) {
	e := newEnv(t)
	chat := newReceiver(e)
	address := e.FreeAddress()
	// Only a push can bring a commit.
	start := func() *command {
		return e.Run("--interval=1h", "--listen="+address, "--push-secret-file="+gitserver.File(t, pushSecret+"\n"), chat.Flag, "--notify-unhealthy-after=5s")
	}
	pushed := func(message, image string) string {
		revision := e.Commit(message, files{"web.yaml": deploymentYAML("web", image) + configMapYAML("settings", image)})
		e.Eventually("the push is accepted", func() bool { return postPush(address, pushSecret) == http.StatusAccepted })
		return revision[:12]
	}
	e.Kubelet.SetImage(e.Namespace, "web:2", kubelet.CrashLoop)
	e.Commit("Launch the shop", files{"web.yaml": deploymentYAML("web", "web:1") + configMapYAML("settings", "web:1")})
	e.Sync().Exit(0)
	run := start().AwaitSays("healthy")
	good := e.Repo.Git("rev-parse", "--short=12", "HEAD")

	bad := pushed("Speed up the checkout", "web:2")
	e.WantPhrases(chat.Await(notices.Unhealthy), "stays unhealthy", bad, "Speed up the checkout", "Ada", "$NS/Deployment/web is not ready")
	e.Evenkeel("history", "app").Exit(0).
		Prints("synced, unhealthy", "1 restarted, 1 configured", bad+` "Speed up the checkout" by Ada`, "$NS/Deployment/web configured, which restarted its pods")

	e.Evenkeel("rollback", "app", "--reason", "it crashes").Exit(0).Prints("pinned to " + good + ` "Launch the shop"`).Says("a running loop")
	e.WantPhrases(chat.Await(notices.Unhealthy, notices.Recovered), "has recovered, and is pinned", good)
	e.WantField("Deployment/web", imagePath, "web:1")
	e.Evenkeel("status").Exit(0).Prints("pinned", "healthy", "by "+e.User.Name, "it crashes", "Launch the shop")

	run.Stop().Exit(0).Omits("HUSH")
	run = start().AwaitSays("healthy").Wrote(0)
	fixed := pushed("Mend the checkout", "web:3")
	e.Patch("kubectl-edit", "ConfigMap/settings", "{data: {value: edited}}")
	e.AwaitField("ConfigMap/settings", ".data.value", "web:1")
	e.WantField("Deployment/web", imagePath, "web:1")

	e.Evenkeel("resume", "app").Exit(0).Prints("follows git again")
	e.AwaitHistory(
		"git Launch the shop: synced, healthy",
		"git Speed up the checkout: synced, unhealthy",
		"rollback Launch the shop: synced, healthy",
		"drift Launch the shop: repaired",
		"git Mend the checkout: synced, healthy")
	e.WantField("Deployment/web", imagePath, "web:3")
	e.AwaitStatus(0, fixed)
	run.Stop().Exit(0)
	chat.Await(notices.Unhealthy, notices.Recovered)
}

func TestPushAndHangupPollAtOnce(t *testing.T) {
	e := newEnv(t)
	address := e.FreeAddress()
	secret := "--push-secret-file=" + gitserver.File(t, pushSecret)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Run(secret).Exit(2).Says("--push-secret-file needs --listen")
	e.Run("--listen="+address, "--push-secret-file="+gitserver.File(t, "\n")).Exit(2).Says("the file is empty")
	e.Run("--listen="+address, "--push-secret-file="+pushSecret).Exit(2).Says("no such file").Omits("HUSH")

	run := e.Run("--interval=1h", "--listen="+address).AwaitSays("healthy")
	if code := postPush(address, ""); code != http.StatusNotFound {
		t.Errorf("with no secret, POST /push is answered with %d", code)
	}
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "2")})
	run.Signal(syscall.SIGHUP)
	e.AwaitField("ConfigMap/a", ".data.value", "2")
	run.Stop().Exit(0)

	run = e.Run("--interval=1h", "--listen="+address, secret).AwaitSays("healthy")
	if code := postPush(address, "wrong"); code != http.StatusUnauthorized {
		t.Errorf("a wrong signature is answered with %d", code)
	}
	run.AwaitSays("a push is turned away")
	// The last of a burst is not lost.
	for _, value := range []string{"3", "4", "5"} {
		e.Repo.Commit(files{"a.yaml": configMapYAML("a", value)})
		postPush(address, pushSecret)
	}
	e.AwaitField("ConfigMap/a", ".data.value", "5")
}

func TestASyncSaysWhatToDoAboutALoop(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Run().AwaitSays("healthy")
	e.Sync("--timeout=1s").Exit(1).Says("(evenkeel run) holds", "applies each commit itself", "stop the loop first")
}
