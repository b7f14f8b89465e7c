package predict

import (
	"reflect"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// scheme has the Go types of the built-in kinds. Only they tell a false that
// the server drops from one that it keeps.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(clientscheme.AddToScheme(s))
	utilruntime.Must(apiextensionsv1.AddToScheme(s))
	return s
})

// Normalize returns u as a server would store it, as far as that can be told
// without one: defaults set, quantities in one spelling and empty values gone.
// It returns u itself for a custom resource, or an object that does not decode.
func Normalize(u *unstructured.Unstructured) *unstructured.Unstructured {
	normal, err := normalize(u, nil)
	if err != nil {
		return u
	}
	return &unstructured.Unstructured{Object: normal}
}

// asStored normalizes a merged built-in object. Our Go types and defaults may be
// older or newer than the server's, so live goes the same way, and wherever the
// two come out equal the result is live's own spelling.
func asStored(live, merged *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	before, err := normalize(live, nil)
	if err != nil {
		return nil, err
	}
	after, err := normalize(merged, live)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	stored, _ := runtime.DeepCopyJSONValue(replay(live.Object, before, after)).(object.Map)
	return &unstructured.Unstructured{Object: stored}, nil
}

// normalize decodes u, sets defaults and encodes it again. If u is an update of
// live, it also gets what the server carries over from there.
func normalize(u, live *unstructured.Unstructured) (object.Map, error) {
	typed, err := decode(u)
	if err != nil {
		return nil, err
	}
	plain, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, err
	}
	setDefaults(reflect.ValueOf(typed))
	if live != nil {
		old, err := decode(live)
		if err != nil {
			return nil, err
		}
		carryOver(old, typed)
	}
	normal, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, err
	}
	keepUnknown(u.Object, plain, normal)
	return normal, nil
}

func decode(u *unstructured.Unstructured) (runtime.Object, error) {
	typed, err := scheme().New(u.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed)
}

// keepUnknown copies to out the values of raw that decoding lost: the fields of
// a server that is newer than our types.
func keepUnknown(raw, decoded, out any) {
	switch r := raw.(type) {
	case object.Map:
		d, _ := decoded.(object.Map)
		o, _ := out.(object.Map)
		for key, value := range r {
			if _, known := d[key]; known {
				keepUnknown(value, d[key], o[key])
			} else if o != nil && !empty(value) {
				o[key] = runtime.DeepCopyJSONValue(value)
			}
		}
	case []any:
		d, _ := decoded.([]any)
		o, _ := out.([]any)
		for i := range min(len(r), len(d), len(o)) {
			keepUnknown(r[i], d[i], o[i])
		}
	}
}

func empty(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
}

// replay makes to live the change that leads from before to after. Whatever those
// two agree on keeps live's spelling. The result shares values with its arguments.
func replay(live, before, after any) any {
	if reflect.DeepEqual(before, after) {
		return live
	}
	switch a := after.(type) {
	case object.Map:
		l, _ := live.(object.Map)
		b, _ := before.(object.Map)
		out := object.Map{}
		for key, value := range l {
			if _, seen := b[key]; !seen {
				out[key] = value
			}
		}
		for key, value := range a {
			old, had := b[key]
			if _, stored := l[key]; stored && had {
				out[key] = replay(l[key], old, value)
			} else if !had || !reflect.DeepEqual(old, value) {
				out[key] = value
			}
		}
		return out
	case []any:
		l, _ := live.([]any)
		b, _ := before.([]any)
		if len(l) != len(a) || len(b) != len(a) {
			return after
		}
		out := make([]any, len(a))
		for i := range a {
			out[i] = replay(l[i], b[i], a[i])
		}
		return out
	}
	return after
}
