// Package predict works out what the API server would make of an apply,
// without the right to ask it.
package predict

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/validate"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Local predicts applies with get and list rights alone. It reads each schema
// once, so it misses later changes to a CRD. It is safe for concurrent use.
type Local struct {
	cluster *cluster.Cluster
	groups  memo[schema.GroupVersion, *group]
	crds    memo[schema.GroupVersionKind, *validate.Schema]
}

// NewLocal returns a predictor for c. It sends no request.
func NewLocal(c *cluster.Cluster) *Local { return &Local{cluster: c} }

// Apply returns what a forced server-side dry run of desired would return,
// managedFields included, but for the work of admission plugins and webhooks.
// live must have been read at desired's version. Neither is changed.
func (l *Local) Apply(ctx context.Context, live, desired *unstructured.Unstructured, manager string) (*unstructured.Unstructured, error) {
	merged, err := l.merge(ctx, live, desired, manager, false)
	if err != nil {
		return nil, err
	}
	kind := desired.GroupVersionKind()
	errs := slices.Concat(Immutable(live, merged), brokenOneOfs(merged))
	if !object.Builtin(kind.Group) && !reflect.DeepEqual(content(live), content(merged)) {
		if s := l.custom(ctx, kind); s != nil {
			errs = append(errs, s.Check(ctx, merged.Object, live.Object)...)
		}
	}
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(kind.GroupKind(), live.GetName(), errs)
	}
	return merged, nil
}

// Merge is Apply without its checks, for showing a change that the server
// refuses today: immutable fields may differ, and unknown ones are kept.
func (l *Local) Merge(ctx context.Context, live, desired *unstructured.Unstructured, manager string) (*unstructured.Unstructured, error) {
	return l.merge(ctx, live, desired, manager, true)
}

func (l *Local) merge(ctx context.Context, live, desired *unstructured.Unstructured, manager string, lenient bool) (*unstructured.Unstructured, error) {
	kind := desired.GroupVersionKind()
	if live.GroupVersionKind() != kind {
		return nil, fmt.Errorf("cannot compare %s with an object read as %s", desired.GetAPIVersion(), live.GetAPIVersion())
	}
	g, err := l.group(ctx, kind)
	if err != nil {
		return nil, err
	}
	merged, err := serverSideApply(g.types, live, desired, manager)
	if err != nil && lenient {
		if types, typesErr := g.openTypes(); typesErr == nil {
			merged, err = serverSideApply(types, live, desired, manager)
		}
	}
	if err != nil {
		return nil, err
	}
	if scheme().Recognizes(kind) {
		if merged, err = asStored(live, merged); err != nil {
			return nil, err
		}
	} else {
		keepEmptied(desired.Object, merged.Object)
		g.setDefaults(merged)
	}
	updateMetadata(live, merged)
	return merged, nil
}

// serverSideApply runs the server's own field manager.
func serverSideApply(types managedfields.TypeConverter, live, desired *unstructured.Unstructured, manager string) (*unstructured.Unstructured, error) {
	kind := desired.GroupVersionKind()
	fields, err := managedfields.NewDefaultCRDFieldManager(types, oneVersion{}, oneVersion{}, oneVersion{}, kind, kind.GroupVersion(), "", nil)
	if err != nil {
		return nil, err
	}
	result, err := fields.Apply(live.DeepCopy(), desired.DeepCopy(), manager, true)
	if err != nil {
		// This is how the server answers an apply that does not fit the schema.
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: err.Error(),
		}}
	}
	merged, ok := result.(*unstructured.Unstructured)
	if !ok {
		return nil, fmt.Errorf("the merge gave a %T", result)
	}
	return merged, nil
}

// keepEmptied restores the maps that desired has emptied and the merge has made
// null. The server would refuse or drop those, so the planner sees to them first.
func keepEmptied(desired, merged object.Map) {
	for key, value := range desired {
		inner, isMap := value.(object.Map)
		if old, had := merged[key]; isMap && had && old == nil {
			merged[key] = object.Map{}
		} else if isMap {
			keepEmptied(inner, object.MapAt(merged, key))
		}
	}
}

// custom returns the live CRD's rules, which is where custom resources declare
// immutable fields. It is nil for a CRD that cannot be read.
func (l *Local) custom(ctx context.Context, kind schema.GroupVersionKind) *validate.Schema {
	s, _ := l.crds.get(kind, func() (*validate.Schema, error) {
		r, err := l.cluster.Resource(ctx, kind.GroupKind(), kind.Version)
		if err != nil {
			return nil, err
		}
		crd, err := l.cluster.Get(ctx, object.NewID(object.CRD, "", r.GroupResource().String()))
		if crd == nil {
			return nil, err
		}
		return validate.Compile(crd, kind.Version)
	})
	return s
}

// updateMetadata sets the generation and the managers' times as the server does.
func updateMetadata(live, merged *unstructured.Unstructured) {
	changed := !reflect.DeepEqual(content(live), content(merged))
	if object.IDOf(live).Is(object.Deployment) {
		changed = changed || !reflect.DeepEqual(live.GetAnnotations(), merged.GetAnnotations())
	}
	if generation := live.GetGeneration(); changed && generation > 0 {
		merged.SetGeneration(generation + 1)
	}
	before := live.GetManagedFields()
	after := merged.GetManagedFields()
	sameOwners := len(before) == len(after) && !slices.ContainsFunc(after, func(a metav1.ManagedFieldsEntry) bool {
		return !slices.ContainsFunc(before, func(b metav1.ManagedFieldsEntry) bool {
			a.Time = b.Time
			return reflect.DeepEqual(a, b)
		})
	})
	if sameOwners && !changed {
		merged.SetManagedFields(before)
	}
}

// content is what an object's generation counts.
func content(u *unstructured.Unstructured) object.Map {
	rest := object.Map{}
	for key, value := range u.Object {
		if key != "metadata" && key != "status" {
			rest[key] = value
		}
	}
	return rest
}

// oneVersion stands in for the server's scheme. Conversion needs the server, so
// the fields that others own at other versions are read as if at this one.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (oneVersion) Default(runtime.Object) {}

func (oneVersion) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind)
	return u, nil
}
