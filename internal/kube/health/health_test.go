package health

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestJudge(t *testing.T) {
	const (
		deployment = "apiVersion: apps/v1, kind: Deployment, "
		job        = "apiVersion: batch/v1, kind: Job, "
		claim      = "apiVersion: v1, kind: PersistentVolumeClaim, "
		widget     = "apiVersion: example.com/v1, kind: Widget, "
		ruled      = "apiVersion: example.com/v1, kind: Ruled, "
		available  = `conditions: [{type: Available, status: "True"}], `
	)
	rules := Rules{{Kind: "ruled.example.com", Condition: "Deployed"}}
	facts := Facts{DeclaresConditions: func() bool { return true }, BindsLate: func(class string) bool { return class == "late" }}
	for text, want := range map[string]string{
		deployment + "status: {" + available + "observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}": "ready",
		deployment + "status: {" + available + "observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}": "observed generation is 1",
		deployment + "status: {" + available + "observedGeneration: 2, replicas: 2, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}": "Pending termination",
		deployment + "spec: {paused: true}":                                             "ready",
		job + `status: {startTime: "2020-01-01T00:00:00Z", active: 1}`:                  "has not completed",
		job + `status: {conditions: [{type: Complete, status: "True"}]}`:                "ready",
		job + `status: {conditions: [{type: Failed, status: "True", reason: Backoff}]}`: "final failed: Backoff",
		"apiVersion: v1, kind: Pod, status: {phase: Failed}":                            "final failed",
		claim + "spec: {storageClassName: late}, status: {phase: Pending}":              "ready",
		claim + "spec: {storageClassName: now}, status: {phase: Pending}":               "not Bound",
		widget:                                  "has no status yet",
		widget + "status: {phase: Running}":     "ready",
		widget + "status: {conditions: broken}": "ready",
		widget + `status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`: "from before generation 2",
		widget + `status: {conditions: [{type: Available, status: "False", message: why}]}`:     "Available is False: why",
		widget + `status: {conditions: [{type: Accepted, status: Unknown}]}`:                    "no condition yet",
		ruled + `status: {conditions: [{type: Ready, status: "True"}]}`:                         "no condition Deployed",
		ruled + `status: {conditions: [{type: Deployed, status: "True"}]}`:                      "ready",
		`apiVersion: apiregistration.k8s.io/v1, kind: APIService, status: {}`:                   "no condition Available",
	} {
		u := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{metadata: {generation: 2}, "+text+"}"), &u.Object); err != nil {
			t.Fatal(err)
		}
		v := rules.Judge(u, facts)
		if v.Ready != (want == "ready") || v.Final != strings.HasPrefix(want, "final") || !v.Ready && !strings.Contains(v.Reason, strings.TrimPrefix(want, "final ")) {
			t.Errorf("%s: %+v, want %s", text, v, want)
		}
	}
}
