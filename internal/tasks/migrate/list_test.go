package migrate

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

func onePage(name, next string) runtime.Object {
	return &metav1.PartialObjectMetadataList{
		ListMeta: metav1.ListMeta{Continue: next},
		Items:    []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Name: name}}},
	}
}

func TestAnExpiredTokenResumesInPages(t *testing.T) {
	expired := apierrors.NewResourceExpired("too old")
	expired.ErrStatus.Continue = "fresh"
	var names []string
	err := eachItem(t.Context(), func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		switch {
		case options.Limit != pageSize:
			return nil, errors.New("asked for all objects at once")
		case options.Continue == "":
			return onePage("a", "old"), nil
		case options.Continue == "old":
			return nil, expired
		case options.Continue == "fresh":
			return onePage("b", "torn"), nil
		}
		return nil, errTorn
	}, func(o *metav1.PartialObjectMetadata) error {
		names = append(names, o.Name)
		return nil
	})
	if !slices.Equal(names, []string{"a", "b"}) || !problem.Waiting(err) {
		t.Errorf("visited %q, and then: %v", names, err)
	}
}

func TestOnlyOnePageIsReadAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pages atomic.Int32
		enough := errors.New("enough")
		err := eachItem(t.Context(), func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			pages.Add(1)
			return onePage("a", "more"), nil
		}, func(*metav1.PartialObjectMetadata) error {
			synctest.Wait()
			return enough
		})
		if !errors.Is(err, enough) || pages.Load() != 2 {
			t.Errorf("read %d pages during the first: %v", pages.Load(), err)
		}
	})
}

func TestAPassStopsAfterManyFailures(t *testing.T) {
	w := newWorld(t)
	w.install(storesAlpha)
	w.create("v1alpha1", 0, maxFailures+poolSize+4, british)
	w.admit("ValidatingWebhookConfiguration", func(dryRun bool) object.Map { return object.Map{"allowed": dryRun} })
	mark := w.cp.Mark()
	w.wantText(w.sync(onlyV1), "cannot rewrite $NS/w0", "not rewritten: ", "no version was dropped")
	tried := map[string]bool{}
	for _, r := range w.cp.Requests(t, mark, w.user.Name).For("widgets").Writes() {
		tried[r.Name] = true
	}
	if len(tried) < maxFailures || len(tried) > maxFailures+poolSize {
		t.Errorf("%d objects were tried", len(tried))
	}
}
