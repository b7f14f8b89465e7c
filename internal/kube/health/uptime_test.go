package health

import (
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// parse reads YAML in which @5s is that long after epoch.
func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	text = regexp.MustCompile(`@-?\w+`).ReplaceAllStringFunc(text, func(stamp string) string {
		d, err := time.ParseDuration(stamp[1:])
		if err != nil {
			t.Fatal(err)
		}
		return `"` + epoch.Add(d).Format(time.RFC3339) + `"`
	})
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestProbation(t *testing.T) {
	const (
		created  = "creationTimestamp: @0s"
		reported = created + ", managedFields: [{subresource: status, time: @3s}, {time: @1h}]"
		plain    = "containers: [{name: a}]"
	)
	running := func(name, at string) string {
		return "{name: " + name + ", state: {running: {startedAt: @" + at + "}}}"
	}
	for name, c := range map[string]struct{ metadata, spec, status, want string }{
		"no probe":            {created, plain, "containerStatuses: [" + running("a", "2s") + "]", "a 13s"},
		"a readiness probe":   {created, "containers: [{name: a, readinessProbe: {}}]", "containerStatuses: [" + running("a", "2s") + "]", ""},
		"only other probes":   {created, "containers: [{name: a, livenessProbe: {}, startupProbe: {}}]", "containerStatuses: [" + running("a", "2s") + "]", "a 13s"},
		"the youngest":        {created, "containers: [{name: a}, {name: b}]", "containerStatuses: [" + running("a", "5s") + ", " + running("b", "2s") + "]", "a 16s"},
		"a sidecar":           {created, "initContainers: [{name: s, restartPolicy: Always}]", "initContainerStatuses: [" + running("s", "1s") + "]", "s 12s"},
		"an init container":   {created, "initContainers: [{name: i}]", "initContainerStatuses: [{name: i, state: {terminated: {}}}]", ""},
		"between restarts":    {created, plain, "containerStatuses: [{name: a, state: {waiting: {}}}]", "a 1m11s"},
		"evicted":             {created, plain, "phase: Failed, containerStatuses: [{name: a, state: {terminated: {}}}]", ""},
		"being deleted":       {created + ", deletionTimestamp: @9s", plain, "containerStatuses: [" + running("a", "2s") + "]", ""},
		"a true clock":        {reported, plain, "startTime: @1s, containerStatuses: [" + running("a", "2s") + "]", "a 13s"},
		"a node that is fast": {reported, plain, "startTime: @10m, containerStatuses: [" + running("a", "10m2s") + "]", "a 14s"},
		"a node that is slow": {reported, plain, "startTime: @-10m, containerStatuses: [" + running("a", "-9m58s") + "]", "a 13s"},
		"a slow node, after a long wait for it": {
			created, plain, "conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: @50s}], startTime: @20s, containerStatuses: [" + running("a", "22s") + "]", "a 1m3s",
		},
	} {
		pod := parse[corev1.Pod](t, "{metadata: {"+c.metadata+"}, spec: {"+c.spec+"}, status: {"+c.status+"}}")
		var got string
		if p := probationOf(pod, epoch.Add(time.Minute)); p != (probation{}) {
			got = p.container + " " + p.until.Sub(epoch).String()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOwns(t *testing.T) {
	long := strings.Repeat("a", 250)
	for _, c := range []struct {
		kind, name string
		owner      podOwner
		want       bool
	}{
		{"Deployment", "web", podOwner{"ReplicaSet", "web-6f7c9", "6f7c9"}, true},
		{"Deployment", "web", podOwner{"ReplicaSet", "web-canary-6f7c9", "6f7c9"}, false},
		{"Deployment", "web", podOwner{"Job", "web-6f7c9", "6f7c9"}, false},
		{"Deployment", "web", podOwner{}, false},
		{"Deployment", long, podOwner{"ReplicaSet", long[:247] + "-6f7c9", "6f7c9"}, true},
		{"DaemonSet", "web", podOwner{kind: "DaemonSet", name: "web"}, true},
		{"DaemonSet", "web", podOwner{kind: "StatefulSet", name: "web"}, false},
	} {
		w := &workload{}
		w.Kind = c.kind
		w.Name = c.name
		if got := w.owns(c.owner); got != c.want {
			t.Errorf("%s %s owns %+v: got %t", c.kind, c.name, c.owner, got)
		}
	}
}
