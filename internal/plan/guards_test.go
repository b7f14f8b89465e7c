package plan

import (
	"cmp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

func TestPruneGuards(t *testing.T) {
	type annotations = map[string]string
	prune := annotations{object.PruneAnnotation: "true"}
	const howToPrune = `. To prune it, annotate it with evenkeel.dev/prune: "true"`
	for _, c := range []struct {
		name                       string
		kind                       schema.GroupKind
		object                     string
		annotations                annotations
		reader, referrer, survivor string
		ownAccess                  bool
		want                       string
	}{
		{name: "an ordinary object", kind: object.Deployment},
		{name: "paused", kind: object.Deployment, annotations: annotations{object.PausedAnnotation: "true"}, want: "it is paused by evenkeel.dev/paused"},
		{
			name: "Helm's mark outweighs ours", kind: object.Secret,
			annotations: annotations{"helm.sh/resource-policy": "keep", object.PruneAnnotation: "true"},
			want:        "it is marked helm.sh/resource-policy: keep",
		},
		{name: "our namespace", kind: object.Namespace, object: "state", annotations: prune, want: "it is evenkeel's own namespace"},
		{name: "a Secret that is read", kind: object.Secret, annotations: prune, reader: "web uses it", want: "web uses it"},
		{name: "a Service is not read", kind: object.Service, reader: "web uses it"},
		{name: "a Service that is named", kind: object.Service, annotations: prune, referrer: "web names it", want: "web names it"},
		{name: "a claim", kind: object.Claim, want: "deleting it would delete the data on its volume" + howToPrune},
		{name: "a claim that may go", kind: object.Claim, annotations: prune},
		{name: "a CRD", kind: object.CRD, want: "deleting it would delete every object of its kind" + howToPrune},
		{name: "a Namespace that may go", kind: object.Namespace, annotations: prune},
		{
			name: "a Namespace around what stays", kind: object.Namespace, annotations: prune, survivor: ", including a",
			want: "deleting it would delete everything in it, including a",
		},
		{name: "another's binding", kind: object.RoleBinding},
		{name: "our binding", kind: object.RoleBinding, ownAccess: true, want: "evenkeel's own access depends on it" + howToPrune},
		{name: "our account, which may go", kind: object.ServiceAccount, annotations: prune, ownAccess: true},
	} {
		id := object.NewID(c.kind, "", cmp.Or(c.object, "a"))
		got := keepNote(candidate{
			id: id, meta: &metav1.ObjectMeta{Annotations: c.annotations}, stateNamespace: "state",
			reader:    func() string { return c.reader },
			referrer:  func() string { return c.referrer },
			ownAccess: func() bool { return c.ownAccess },
			contents:  func() string { return contentsOf(id) },
			survivor:  func() string { return c.survivor },
		})
		if strings.TrimPrefix(got, keptBecause) != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestMassPrune(t *testing.T) {
	for _, c := range []struct {
		doomed, had int
		want        bool
	}{{10, 10, false}, {11, 11, true}, {11, 21, true}, {11, 22, false}} {
		if got := massPrune(c.doomed, c.had); got != c.want {
			t.Errorf("%d of %d: got %t", c.doomed, c.had, got)
		}
	}
}
