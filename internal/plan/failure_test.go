package plan

import (
	"context"
	"errors"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

func TestClassify(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	forbidden := func(text string) error { return apierrors.NewForbidden(pods, "a", errors.New(text)) }
	invalid := apierrors.NewInvalid(object.Secret, "a", field.ErrorList{field.Invalid(field.NewPath("type"), "hunter2", "is wrong")})
	for _, c := range []struct {
		name               string
		err                error
		lagging            bool
		waiting, attempted bool
	}{
		{name: "invalid", err: invalid, attempted: true},
		{name: "forbidden", err: forbidden("no"), attempted: true},
		{name: "forbidden just after a grant", err: forbidden("no"), lagging: true, waiting: true, attempted: true},
		{name: "admission is behind", err: forbidden("error looking up service account a/b"), waiting: true, attempted: true},
		{name: "a conflict", err: apierrors.NewConflict(pods, "a", errors.New("changed")), waiting: true, attempted: true},
		{name: "an outage", err: apierrors.NewServiceUnavailable("down"), waiting: true, attempted: true},
		{name: "a task's wait", err: problem.Waitf("waits"), waiting: true, attempted: true},
		{name: "cancelled", err: context.Canceled, waiting: true},
	} {
		s := &Step{Masked: true}
		got := new(Planner).classify(s, c.err, func(*Step, error) bool { return c.lagging })
		if problem.Waiting(got) != c.waiting || Attempted(got) != c.attempted || strings.Contains(got.Error(), "hunter2") {
			t.Errorf("%s: %q has waiting=%t, attempted=%t", c.name, got, problem.Waiting(got), Attempted(got))
		}
	}
}

func TestAWaitBehindAFailureIsHopeless(t *testing.T) {
	failure := errors.New("refused")
	wait := problem.Waitf("waits")
	for _, c := range []struct {
		cause error
		want  string
	}{
		{nil, "waits for a"},
		{wait, "waits for a"},
		{Behind(wait, "b"), "waits for a"},
		{failure, "waits for a, which is held by an error"},
		{Behind(failure, "b"), "waits for a, which is held by an error"},
	} {
		if got := Behind(c.cause, "a"); got.Error() != c.want || !problem.Waiting(got) {
			t.Errorf("behind %v: got %q, want the wait %q", c.cause, got, c.want)
		}
	}
}
