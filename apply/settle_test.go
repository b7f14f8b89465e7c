package apply_test

import (
	"errors"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/apply"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

func TestNoSettle(t *testing.T) {
	controlplane.SkipIfShort(t)
	const pod = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: own}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {serviceAccountName: own, containers: [{name: main, image: a}]}}`
	run := func(opts apply.Options) error {
		_, err := apply.Run(t.Context(), clusterConfig(), planOf(t, "settle", pod), opts)
		return err
	}
	if err := run(apply.Options{NoWait: true}); err != nil {
		t.Fatal(err)
	}
	// The pod is Ready, but its container is not yet seen to run, and so never gets to ten seconds.
	kube.New(t, clusterConfig(), "settle").PatchStatus("kubelet", "Pod/web",
		`{status: {phase: Running, conditions: [{type: Ready, status: "True"}], containerStatuses: [{name: main, ready: true}]}}`)
	if err := run(apply.Options{Timeout: time.Nanosecond}); !errors.Is(err, apply.ErrNotReady) {
		t.Errorf("got %v, want ErrNotReady", err)
	}
	if err := run(apply.Options{Timeout: time.Nanosecond, NoSettle: true}); err != nil {
		t.Errorf("with NoSettle: %v", err)
	}
}
