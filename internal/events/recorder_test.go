package events

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

// eventFixture is a state namespace, and a user with some rights on its Events.
type eventFixture struct {
	t         *testing.T
	namespace string
	user      *rest.Config
	admin     corev1client.EventInterface
}

func newEventFixture(t *testing.T, cp *controlplane.ControlPlane, name string, verbs ...string) *eventFixture {
	t.Helper()
	f := &eventFixture{t: t, namespace: name, user: cp.User(t, name).Config, admin: corev1client.NewForConfigOrDie(cp.Config).Events(name)}
	client := kube.New(t, cp.Config, name)
	client.CreateNamespace(name)
	client.Apply("test", fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: events}
rules: [{apiGroups: [""], resources: [events], verbs: [%s]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: events}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: events}
subjects: [{kind: User, name: %s}]
`, strings.Join(verbs, ", "), name))
	reviews := authorizationclient.NewForConfigOrDie(f.user).SelfSubjectAccessReviews()
	kube.Eventually(t, "the rights take effect", func() bool {
		review, err := reviews.Create(t.Context(), &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: name, Resource: "events", Verb: verbs[0]},
		}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
	return f
}

func (f *eventFixture) start(ctx context.Context) (*Recorder, *logtest.Hook) {
	f.t.Helper()
	c, err := cluster.Connect(f.user, f.namespace)
	if err != nil {
		f.t.Fatal(err)
	}
	log, logged := logtest.NewNullLogger()
	return Start(ctx, c, func(err error) { log.WithError(err).Warn("Events cannot be recorded") }), logged
}

func (f *eventFixture) list() []corev1.Event {
	f.t.Helper()
	list, err := f.admin.List(f.t.Context(), metav1.ListOptions{})
	if err != nil {
		f.t.Fatal(err)
	}
	return list.Items
}

// counts returns, for each message, the count of each Event that has it.
func (f *eventFixture) counts() map[string][]int32 {
	counts := map[string][]int32{}
	for _, event := range f.list() {
		counts[event.Message] = append(counts[event.Message], event.Count)
	}
	return counts
}

// await waits for the Event with message. Events are sent in order, so the earlier ones are done too.
func (f *eventFixture) await(message string) {
	f.t.Helper()
	kube.Eventually(f.t, "there is the Event "+message, func() bool { return f.counts()[message] != nil })
}

// stalledTransport answers no request.
type stalledTransport struct{}

func (stalledTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestRecorder(t *testing.T) {
	cp := controlplane.NewWith(t, controlplane.Options{NoControllers: true})

	t.Run("no Event is dropped or merged with another", func(t *testing.T) {
		f := newEventFixture(t, cp, "many", "create", "patch")
		r, _ := f.start(t.Context())
		defer r.Close()
		want := map[string][]int32{"last": {1}}
		for i := range 40 {
			r.record("app", corev1.EventTypeWarning, "SyncFailed", fmt.Sprint("error ", i))
			r.record(fmt.Sprint("app-", i), corev1.EventTypeNormal, "Synced", "synced")
			want[fmt.Sprint("error ", i)] = []int32{1}
			want["synced"] = append(want["synced"], 1)
		}
		r.record("other", corev1.EventTypeNormal, "Synced", "last")
		f.await("last")
		if got := f.counts(); !maps.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %v, want %v", got, want)
		}
	})

	for _, c := range []struct {
		verbs []string
		want  []int32
	}{
		{[]string{"create", "patch"}, []int32{30}},
		{[]string{"create"}, slices.Repeat([]int32{1}, 30)},
	} {
		t.Run("repeats with "+strings.Join(c.verbs, " and "), func(t *testing.T) {
			f := newEventFixture(t, cp, strings.Join(c.verbs, "-"), c.verbs...)
			r, logged := f.start(t.Context())
			defer r.Close()
			for range 30 {
				r.record("app", corev1.EventTypeNormal, "DriftRepaired", "again")
			}
			r.record("other", corev1.EventTypeNormal, "Synced", "last")
			f.await("last")
			if got := f.counts()["again"]; !slices.Equal(got, c.want) || logged.LastEntry() != nil {
				t.Errorf("got the counts %v, want %v; it logged %v", got, c.want, logged.LastEntry())
			}
		})
	}

	t.Run("a repeat of an Event that has expired", func(t *testing.T) {
		f := newEventFixture(t, cp, "expired", "create", "patch")
		r, logged := f.start(t.Context())
		defer r.Close()
		r.record("app", corev1.EventTypeNormal, "DriftRepaired", "again")
		f.await("again")
		if err := f.admin.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
			t.Fatal(err)
		}
		r.record("app", corev1.EventTypeNormal, "DriftRepaired", "again")
		f.await("again")
		if entry := logged.LastEntry(); entry != nil {
			t.Errorf("it logged %v", entry)
		}
	})

	t.Run("an Event queued at shutdown arrives, printable and bounded", func(t *testing.T) {
		f := newEventFixture(t, cp, "shutdown", "create")
		ctx, stop := context.WithCancel(t.Context())
		r, _ := f.start(ctx)
		stop()
		r.Locate("app", metav1.ObjectMeta{UID: "the-uid"})
		r.record("app", corev1.EventTypeWarning, "SyncFailed", "\x1b"+strings.Repeat("é", 2000))
		r.Close()
		select {
		case <-r.flushed:
		default:
			t.Error("close did not see the end of the queue")
		}
		events := f.list()
		if len(events) != 1 {
			t.Fatalf("got %v", events)
		}
		about := corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: "shutdown", Name: "evenkeel-inventory-app", UID: "the-uid"}
		if e := events[0]; e.InvolvedObject != about || e.Message != `\x1b`+strings.Repeat("é", 999) {
			t.Errorf("got %v", e)
		}
	})

	t.Run("without the right to create there is one warning", func(t *testing.T) {
		f := newEventFixture(t, cp, "refused", "get")
		r, logged := f.start(t.Context())
		for _, message := range []string{"one", "two", "two"} {
			r.record("app", corev1.EventTypeNormal, "Synced", message)
		}
		kube.Eventually(t, "there is a warning", func() bool { return logged.LastEntry() != nil })
		r.Close()
		if entries := logged.AllEntries(); len(entries) != 1 || entries[0].Message != "Events cannot be recorded" {
			t.Errorf("it logged %v", entries)
		}
	})

	t.Run("a silent server holds up neither a pass nor a shutdown", func(t *testing.T) {
		f := newEventFixture(t, cp, "silent", "create")
		f.user = rest.CopyConfig(f.user)
		f.user.Wrap(func(http.RoundTripper) http.RoundTripper { return stalledTransport{} })
		r, logged := f.start(t.Context())
		done := make(chan struct{})
		go func() {
			defer close(done)
			for i := range 2100 { // More than client-go's queues hold.
				r.record("app", corev1.EventTypeNormal, "Synced", fmt.Sprint(i))
			}
			r.Close()
		}()
		select {
		case <-done:
		case <-time.After(kube.Patience):
			t.Fatal("the recorder blocks")
		}
		if entry := logged.LastEntry(); entry != nil {
			t.Errorf("it logged %v", entry)
		}
	})
}
