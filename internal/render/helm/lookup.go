package helm

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm/generated"
)

// query is the arguments of a lookup.
type query struct{ apiVersion, kind, namespace, name string }

// lookups reads the cluster for templates. Each query is sent once, so that all
// the renders of a chart see the same cluster.
type lookups struct {
	cluster *cluster.Cluster
	store   *generated.Store

	mu      sync.Mutex
	answers map[query]object.Map
	found   bool
}

// lookupError is a query that the cluster did not answer.
type lookupError struct {
	query query
	cause error
}

func (e *lookupError) Error() string { return "lookup failed" }

// explain words the failure. The query, which the server's message repeats, is
// named only if it is public: a template can build one from a secret.
func (e *lookupError) explain(where string, public bool) error {
	what, cause := "an object", e.cause
	var status apierrors.APIStatus
	switch {
	case public:
		what = object.ID{Kind: e.query.kind, Namespace: e.query.namespace, Name: e.query.name}.String()
	case errors.As(cause, &status):
		s := status.Status()
		cause = &apierrors.StatusError{ErrStatus: metav1.Status{Code: s.Code, Reason: s.Reason, Message: string(s.Reason)}}
	default:
		cause = errors.New("the cluster did not answer")
	}
	err := fmt.Errorf("%s: lookup of %s: %w", where, what, cause)
	if apierrors.IsForbidden(cause) {
		return problem.Hint(err, "lookup has the bundle's rights: grant it get and list on that kind")
	}
	return err
}

func (l *lookups) get(ctx context.Context, q query) (object.Map, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	answer, ok := l.answers[q]
	if !ok {
		err := cluster.Retry(ctx, func() (err error) {
			answer, err = l.send(ctx, q)
			return err
		})
		if cluster.IgnoreAbsent(err) != nil {
			return nil, &lookupError{q, err}
		}
		if err != nil {
			answer = object.Map{}
		}
		l.store.Refresh(answer)
		l.answers[q], l.found = answer, l.found || len(answer) > 0
	}
	return runtime.DeepCopyJSON(answer), nil // A template can change what it is given.
}

func (l *lookups) send(ctx context.Context, q query) (object.Map, error) {
	kind := schema.FromAPIVersionAndKind(q.apiVersion, q.kind)
	resource, err := l.cluster.Resource(ctx, kind.GroupKind(), kind.Version)
	if errors.Is(err, cluster.ErrUnreadable) {
		// Not worth waiting for here: the caller tries the whole render again.
		return nil, errors.New(err.Error())
	} else if err != nil {
		return nil, err
	}
	client := l.cluster.Client(resource, q.namespace)
	if q.name == "" {
		list, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		return list.UnstructuredContent(), nil
	}
	u, err := client.Get(ctx, q.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return u.Object, nil
}
