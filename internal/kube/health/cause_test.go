package health

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestPodCause(t *testing.T) {
	const (
		notReady = `conditions: [{type: Ready, status: "False", reason: ContainersNotReady, message: "containers with unready status: [a]"}], `
		running  = "state: {running: {startedAt: @0s}}"
		backOff  = "state: {waiting: {reason: CrashLoopBackOff}}, "
	)
	a := func(status string) string { return "containerStatuses: [{name: a, " + status + "}]" }
	event := func(reason, message string) string {
		return `{involvedObject: {fieldPath: "spec.containers{a}"}, lastTimestamp: @5s, reason: ` + reason + `, message: '` + message + `'},`
	}
	for name, c := range map[string]struct{ status, events, want string }{
		"ready":   {a("ready: true, " + running), "", ""},
		"evicted": {"phase: Failed, reason: Evicted, message: The node was low on memory.", "", "failed: Evicted: The node was low on memory."},
		"gated":   {`conditions: [{type: PodScheduled, status: "False", reason: SchedulingGated}]`, "", "not scheduled: SchedulingGated"},
		"a mount": {
			a("state: {waiting: {reason: ContainerCreating}}"), event("FailedMount", `secret "s" not found`) + event("MissingClusterDNS", "no address"),
			`cannot start: FailedMount: secret "s" not found`,
		},
		"a mount that has been mended": {
			a("state: {waiting: {reason: ContainerCreating}}"), event("FailedMount", `secret "s" not found`) + event("Pulling", "an image"),
			"container a: ContainerCreating",
		},
		"an older kubelet's pull": {
			a("state: {waiting: {reason: ImagePullBackOff, message: Back-off}}"), event("Failed", "Failed to pull image: 401") + event("Failed", "Error: ErrImagePull"),
			"container a: ImagePullBackOff: Failed to pull image: 401",
		},
		"a crash":             {a(backOff + "lastState: {terminated: {exitCode: 3, reason: Error, message: SECRET}}"), "", "container a: CrashLoopBackOff: exited with code 3"},
		"an exit with code 0": {a("state: {terminated: {reason: Completed}}"), "", "container a exited with code 0"},
		"a variable that the runtime refuses": {
			a(`state: {waiting: {reason: RunContainerError, message: "environment variable value can't contain null: A=SECRET"}}`), "",
			"container a: RunContainerError: environment variable value can't contain null",
		},
		"a hook": {a("state: {waiting: {reason: PostStartHookError, message: SECRET}}"), "", "container a: PostStartHookError"},
		"a liveness probe": {
			a(backOff + "lastState: {terminated: {exitCode: 143, startedAt: @1s}}"),
			event("Unhealthy", "Liveness probe failed: SECRET: connection refused") + event("Killing", "Container a failed liveness probe, will be restarted"),
			"container a: CrashLoopBackOff: exited with code 143: liveness probe failed: connection refused",
		},
		"a liveness probe of an earlier run": {
			a(backOff + "lastState: {terminated: {exitCode: 1, startedAt: @9s}}"), event("Killing", "Container a failed liveness probe, will be restarted"),
			"container a: CrashLoopBackOff: exited with code 1",
		},
		"a readiness probe": {
			notReady + a(running), event("Unhealthy", "(combined from similar events): Readiness probe failed: SECRET"), "container a: readiness probe failed",
		},
		"a startup probe":          {notReady + a("started: false, "+running), event("Unhealthy", "Startup probe failed: SECRET"), "container a: startup probe failed"},
		"Events that have gone":    {notReady + a(running), "", "not ready: ContainersNotReady: containers with unready status: [a]"},
		"a restart of long ago":    {a("ready: true, lastState: {terminated: {exitCode: 1}}, " + running), "", ""},
		"a restart just now":       {a("ready: true, lastState: {terminated: {exitCode: 1}}, state: {running: {startedAt: @55s}}"), "", "container a was restarted after it exited with code 1"},
		"an init container":        {"initContainerStatuses: [{name: i, " + running + "}]", "", "init container i has not finished"},
		"a finished init":          {"initContainerStatuses: [{name: i, state: {terminated: {}}}]", "", ""},
		"a node that is not there": {`conditions: [{type: Ready, status: "False"}], ` + a("ready: true, "+running), event("NodeNotReady", ""), "its node n1 is not ready"},
	} {
		got := podEvidence{
			pod:    parse[corev1.Pod](t, "{spec: {nodeName: n1, restartPolicy: Always, initContainers: [{name: i}], containers: [{name: a}]}, status: {"+c.status+"}}"),
			now:    epoch.Add(time.Minute),
			events: func() events { return *parse[events](t, "["+c.events+"]") },
		}.cause()
		if got != c.want {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
	}
}

func TestMaskedObjectsQuoteNoMessage(t *testing.T) {
	q := quoter{masked: true}
	if got, want := q.quote("FailedCreate", `admission webhook "a.example.com" denied the request: SECRET`), `: FailedCreate: admission webhook "a.example.com" denied the request`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, condition := range []string{`{type: Ready, status: "False"`, `{type: Available, status: "False"`, `{type: Stalled, status: "True"`} {
		u := parse[unstructured.Unstructured](t, "{apiVersion: example.com/v1, kind: Widget, status: {conditions: ["+condition+", message: SECRET}]}}")
		if plain := (Rules{}).Judge(u, Facts{}); !strings.Contains(plain.Reason, "SECRET") {
			t.Errorf("%s: %+v lacks the message", condition, plain)
		}
		if masked := (Rules{}).Judge(u, Facts{Masked: true}); masked.Ready || strings.Contains(masked.Reason, "SECRET") {
			t.Errorf("%s: masked, got %+v", condition, masked)
		}
	}
}

func TestUnserved(t *testing.T) {
	for conditions, want := range map[string]Verdict{
		"": {Reason: "is not established"},
		`{type: NamesAccepted, status: "True"}, {type: Established, status: "False", reason: Installing}`: {Reason: "is not established: Installing"},
		`{type: NamesAccepted, status: "False", reason: PluralConflict, message: taken}`:                  {Final: true, Reason: "is not accepted: PluralConflict: taken"},
		`{type: NamesAccepted, status: "False"}, {type: Established, status: "True"}`:                     {Reason: "is established, but not yet served"},
		`{type: NonStructuralSchema, status: "True", reason: Violations, message: no type}`:               {Reason: "is not established: NonStructuralSchema: Violations: no type"},
	} {
		if got := unserved(parse[unstructured.Unstructured](t, "{kind: CustomResourceDefinition, status: {conditions: ["+conditions+"]}}")); got != want {
			t.Errorf("%s: got %+v, want %+v", conditions, got, want)
		}
	}
}
