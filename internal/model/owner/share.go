package owner

import (
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Shares maps each bundle that ships a CRD to the bundle.Definition of its copy.
// They are kept on the CRD, so that bundles that know nothing else of each other
// see them, and so that a delete planned before a new share fails its precondition.
type Shares map[string]string

// SharesOf returns the shares that a CRD records. It is never nil.
func SharesOf(meta *metav1.ObjectMeta) Shares {
	shares := Shares{}
	for key, definition := range meta.Annotations {
		if bundle, ok := strings.CutPrefix(key, object.SharePrefix); ok {
			shares[bundle] = definition
		}
	}
	return shares
}

// Patch returns the merge patch that makes these a CRD's shares, or nil if there
// is nothing to change. With letGo, it also leaves the CRD without an owner.
func (s Shares) Patch(meta *metav1.ObjectMeta, letGo bool) []byte {
	have := SharesOf(meta)
	if maps.Equal(s, have) && !letGo {
		return nil
	}
	patch := patchedMetadata{ResourceVersion: meta.ResourceVersion, Annotations: map[string]*string{}}
	for bundle := range have {
		patch.Annotations[object.SharePrefix+bundle] = nil
	}
	for bundle, definition := range s {
		patch.Annotations[object.SharePrefix+bundle] = &definition
	}
	if letGo {
		patch.Labels = map[string]*string{object.BundleLabel: nil}
	}
	return metadataPatch(patch)
}
