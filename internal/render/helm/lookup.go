package helm

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm/generated"
)

// lookups reads the cluster for templates. Each query is sent once, so that all
// the renders of a chart see the same cluster.
type lookups struct {
	cluster Cluster
	store   *generated.Store

	mu      sync.Mutex
	answers map[chart.Query]object.Map
	found   bool
}

// lookupError is a query that the cluster did not answer.
type lookupError struct {
	query chart.Query
	cause error
}

func (e *lookupError) Error() string { return "lookup failed" }

// explain words the failure. The query, which the server's message repeats, is
// named only if it is public: a template can build one from a secret.
func (e *lookupError) explain(where string, public bool) error {
	what := "an object"
	cause := e.cause
	var status apierrors.APIStatus
	switch {
	case public:
		what = object.ID{Kind: e.query.Kind, Namespace: e.query.Namespace, Name: e.query.Name}.String()
	case errors.As(cause, &status):
		s := status.Status()
		cause = &apierrors.StatusError{ErrStatus: metav1.Status{Code: s.Code, Reason: s.Reason, Message: string(s.Reason)}}
	default:
		cause = errors.New("the request failed")
	}
	if !public && errors.Is(e.cause, chart.ErrUnavailable) {
		cause = fmt.Errorf("%w: %w", chart.ErrUnavailable, cause)
	}
	err := fmt.Errorf("%s: lookup of %s: %w", where, what, cause)
	if apierrors.IsForbidden(cause) {
		return problem.Hint(err, "lookup has the bundle's rights: grant it get and list on that kind")
	}
	return err
}

func (l *lookups) get(ctx context.Context, q chart.Query) (object.Map, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	answer, ok := l.answers[q]
	if !ok {
		var err error
		if answer, err = l.cluster.Lookup(ctx, q); err != nil {
			return nil, &lookupError{q, err}
		}
		l.store.Refresh(answer)
		l.answers[q] = answer
		l.found = l.found || len(answer) > 0
	}
	return runtime.DeepCopyJSON(answer), nil // A template can change what it is given.
}
