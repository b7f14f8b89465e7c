package certs

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
)

func TestRotationGoesInSteps(t *testing.T) {
	w := newWorld(t, operator)
	w.does("certificate issued")
	old := w.leaf()
	w.startPod("operand", "other")
	w.rotate()
	w.status(Requested, "next sync")

	out := w.does("CA rotation begun", "both CAs trusted")
	w.accepts(webhookRef, 2, old)
	w.status(Trusting, "switches the certificate")
	if wait := out.Wake.Sub(w.in.Now); wait < time.Minute || wait > 2*time.Minute {
		t.Errorf("wakes in %s", wait)
	}
	w.rotate() // Asking again changes nothing.
	w.wait(59 * time.Second)
	w.does()
	w.rolled(0)

	w.wait(time.Minute)
	w.does("certificate switched to the new CA")
	w.accepts(webhookRef, 2, old, w.leaf())
	w.rolled(1)
	if key := w.secret("tls" + caSuffix).Data[previousKeyKey]; key != nil {
		t.Error("the old CA's key was kept")
	}

	w.wait(25 * time.Hour)
	w.noted(w.does().Result, "$NS/Pod/operand, $NS/Deployment/hook")
	w.finishRollout()
	w.does()
	w.status(Overlapping, "run: $NS/Pod/operand")
	w.Delete("Pod/operand")
	w.wait(-2 * time.Hour)
	w.does()
	w.wait(2 * time.Hour)
	w.does("old CA dropped")
	w.accepts(webhookRef, 1, w.leaf())
	w.status(Stable, "")
	w.rolled(1)
}

func TestAgeingAndExpiredCAsAreRotated(t *testing.T) {
	w := newWorld(t, operator)
	w.in.Options = Options{Validity: aYear, CAValidity: 300 * aDay}
	w.does("certificate issued")
	// The leaf ends with its CA, so renewing it would gain nothing.
	w.wait(199 * aDay)
	w.does()
	w.wait(2 * aDay)
	w.does("CA rotation begun", "both CAs trusted")
	w.wait(aDay)
	w.does("certificate switched to the new CA")
	w.rolled(1)
	w.wait(2 * aYear)
	w.does("certificate reissued")
	w.accepts(webhookRef, 1, w.leaf())
}

func TestCallerOutsideTheBundleHoldsTheSwitch(t *testing.T) {
	w := newWorld(t, operator)
	w.does("certificate issued")
	outsider := with(webhook, "{name: $NS}", "{name: $NS-outsider}")
	ref := webhookRef + "-outsider"
	old := w.trusted(webhookRef)
	w.Apply("kubectl", trusting(outsider, old...))
	w.rotate()
	w.does("CA rotation begun")
	w.wait(aDay)
	w.noted(w.does().Result, "waits for "+ref)

	// However long it is stuck, and whatever befalls the leaf, the outsider's calls work.
	w.wait(aYear - 10*aDay)
	w.does("certificate renewed")
	w.Delete("Secret/tls")
	w.does("certificate issued")
	w.accepts(ref, 1, w.leaf())

	w.Apply("kubectl", trusting(outsider, w.trusted(webhookRef)...))
	w.does("both CAs trusted")
	w.Apply("kubectl", trusting(outsider, old...))
	w.wait(time.Hour)
	w.does("CA rotation set back")
	w.Delete(ref)
	w.does("both CAs trusted")
	w.wait(time.Hour)
	w.does("certificate switched to the new CA")
}

func TestUnseenCallersGetTheWholeOverlap(t *testing.T) {
	w := newWorld(t, service+deployment)
	w.restrict(`{apiGroups: ["", apps], resources: [secrets, deployments], verbs: ["*"]}`)
	w.does("certificate issued")
	w.rotate()
	w.does("CA rotation begun", "both CAs trusted")
	w.wait(time.Hour)
	w.noted(w.does().Result, "cannot list resource")
	w.wait(aDay)
	w.does("certificate switched to the new CA")
	w.wait(2 * aDay)
	w.does()
	w.finishRollout()
	w.does("old CA dropped")
}

func TestRotateNamesWhatItCannotRotate(t *testing.T) {
	w := newWorld(t, operator)
	w.does("certificate issued")
	for _, name := range []string{"absent", "tls" + caSuffix} {
		if _, err := Rotate(t.Context(), w.in.Cluster, w.Namespace, name); err == nil || !strings.Contains(err.Error(), "not a serving Secret") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// Whatever is interrupted, lost or asked for, and whenever, the caller accepts
// both the leaf that the pod runs with and the one that a new pod would get.
func TestNoHistoryBreaksACall(t *testing.T) {
	w := newWorld(t, operator)
	w.does("certificate issued")
	running := w.leaf()
	w.startPod("hook-1", "hook")
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		stamp := stampOf(w.Get("Deployment/hook"), secretID(w.Namespace, "tls"))
		switch random.IntN(12) {
		case 0:
			w.rotate()
		case 1, 9:
			if stamp == w.leaf().Serial() {
				running = w.leaf()
				w.Patch("controller", "Pod/hook-1", `{metadata: {annotations: {certs.evenkeel.dev/tls: "`+stamp+`"}}}`)
				w.finishRollout()
			}
		case 2:
			w.wait(2 * time.Minute)
		case 3:
			w.wait(2 * aDay)
		case 4:
			w.Delete("Secret/tls")
			w.sync()
		case 5, 6:
			w.applyUnheld(w.plan())
		case 7, 8:
			// The objects of this pass are never applied.
			for _, task := range w.plan().Tasks {
				_ = run(t.Context(), task)
			}
		default:
			w.sync()
		}
		w.accepts(webhookRef, len(w.trusted(webhookRef)), running, w.leaf())
		if w.trusted(webhookRef).Has(pki.ParsePool([]byte(pendingCA))[0]) {
			t.Fatal("the stand-in CA was written")
		}
	}
}
