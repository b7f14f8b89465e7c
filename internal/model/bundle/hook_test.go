package bundle

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestHookOf(t *testing.T) {
	type marks = map[string]string
	const argo, helm = argoEventAnnotation, eventAnnotation
	for _, c := range []struct {
		name, kind string
		marks      marks
		inChart    bool
		want       string
	}{
		{"no hook", "Pod", nil, false, "[] [] 0"},
		{"two events", "Pod", marks{argo: "PreSync, PostSync"}, false, "[PreSync PostSync] [] 0"},
		{"Skip beside another event", "Pod", marks{argo: "Skip,Sync"}, false, "[Skip Sync] [] 0"},
		{"Skip alone", "Pod", marks{argo: "Skip"}, false, "omitted"},
		{"Argo CD minds the case", "Pod", marks{argo: "presync"}, false, "omitted"},
		{"Helm's event in Argo CD's annotation", "Pod", marks{argo: "pre-install"}, false, "omitted"},
		{"Helm's outside a chart", "Pod", marks{helm: "post-upgrade,pre-delete", weightAnnotation: "3"}, false, "[PostSync pre-delete] [] 3"},
		{"the wave wins over the weight", "Pod", marks{argo: "Sync", waveAnnotation: "-1", weightAnnotation: "3"}, false, "[Sync] [] -1"},
		{"crd-install is ordinary", "Pod", marks{helm: "crd-install"}, false, "[] [] 0"},
		{"both, outside a chart", "Pod", marks{argo: "PostDelete", helm: "pre-install"}, false, "omitted"},
		{"both, in a chart", "Pod", marks{argo: "PostDelete", helm: "pre-install"}, true, "[pre-install] [] 0"},
		{"either tool's policies", "Pod", marks{argo: "Sync", argoPolicyAnnotation: "HookFailed", policyAnnotation: "hook-succeeded"}, true, "[Sync] [hook-succeeded hook-failed] 0"},
		{"nothing deletes it", "Secret", marks{argo: "Sync"}, false, "[Sync] [] 0 stays"},
		{"no policy deletes a claim", "PersistentVolumeClaim", marks{argo: "Sync", argoPolicyAnnotation: "HookSucceeded"}, false, "[Sync] [hook-succeeded] 0 stays"},
		{"unless it may be pruned", "PersistentVolumeClaim", marks{argo: "Sync", argoPolicyAnnotation: "HookSucceeded", "evenkeel.dev/prune": "true"}, false, "[Sync] [hook-succeeded] 0"},
	} {
		u := &unstructured.Unstructured{}
		u.SetAPIVersion("v1")
		u.SetKind(c.kind)
		u.SetAnnotations(c.marks)
		h := HookOf(Object{Unstructured: u}, c.inChart)
		got := fmt.Sprint(h.Events, h.Policies, h.Weight)
		if h.Omitted() {
			got = "omitted"
		} else if h.Stays {
			got += " stays"
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
