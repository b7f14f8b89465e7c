package chart

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// ErrHidden is in the error for a Secret that a preview may not read. The chart
// is then rendered with placeholders, which can be shown but not applied.
var ErrHidden = errors.New("the Secret may not be read")

// Capabilities are what a cluster runs and serves.
type Capabilities struct {
	KubeVersion string
	Served      []schema.GroupVersionKind
	// Unreadable are the versions whose kinds are not known, as discovery failed.
	Unreadable []schema.GroupVersion
}

// Query is the arguments of a template's lookup. Without a Name it is a list.
type Query struct{ APIVersion, Kind, Namespace, Name string }

// Draft is a release before it is known to be an install or an upgrade.
type Draft struct {
	Release types.NamespacedName
	// Shape is as in Revision.
	Shape string
	// Objects returns those that go in after the pre hooks, with the release's
	// namespace where a template gave none. It may have to render.
	Objects func() ([]object.ID, error)
}

// ValuesKey is the key of Values.Data in its Secret.
const ValuesKey = "values.json"

// Values are a chart's generated values, as they are stored.
type Values struct {
	Secret object.ID
	// ResourceVersion is that of the Secret when it was read, or "" if there was none.
	ResourceVersion string
	// Data is in a format that only rendering knows.
	Data []byte
	// Key is a random key for digests of content that may hold a secret value.
	Key []byte
	// From is the bundle that they were read from, if that is not the chart's own.
	From string
}

// Stored reports whether the Secret existed.
func (v Values) Stored() bool { return v.ResourceVersion != "" }

// ErrUnavailable is in the error of a render that failed through no fault of the chart.
var ErrUnavailable = errors.New("the cluster is not answering")
