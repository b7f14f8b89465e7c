package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// cleared reports whether an object's metadata proves that none of our fields has
// changed since it was recorded.
//
// Whoever changes or removes a field takes it out of our field set. The one write
// that does not, an apply under our own name, moves the generation or shows in
// the labels and annotations. Kinds without a generation must not have changed at all.
func (p *pass) cleared(s *Step) bool {
	e, meta := &s.Entry, s.Live
	if meta.UID != e.UID {
		return false
	}
	if meta.ResourceVersion == e.ResourceVersion || meta.ResourceVersion == s.wanted.clearedAt {
		return true
	}
	if meta.Generation == 0 || meta.Generation != e.Generation || s.ownedDigest(meta) != e.Owned {
		return false
	}
	s.wanted.clearedAt = meta.ResourceVersion
	return true
}

func (s *Step) ownedDigest(meta *metav1.ObjectMeta) string {
	labels, annotations := map[string]string{object.BundleLabel: meta.Labels[object.BundleLabel]}, map[string]string{}
	for key := range object.MapAt(s.Object.Object, "metadata", "labels") {
		labels[key] = meta.Labels[key]
	}
	for key := range object.MapAt(s.Object.Object, "metadata", "annotations") {
		annotations[key] = meta.Annotations[key]
	}
	return s.key.Digest(struct {
		Set                 string
		Labels, Annotations map[string]string
	}{fields.AppliedSet(meta.ManagedFields, object.Manager(s.Write.Bundle)), labels, annotations})
}

// inSync returns the record of an object that is known to be as git wants it.
func (s *Step) inSync(meta *metav1.ObjectMeta) inventory.Entry {
	e := s.Entry
	if e.UID != meta.UID {
		e.Failure, e.Unfinished = "", false
	}
	e.UID, e.Digest, e.ResourceVersion, e.Generation, e.Owned = meta.UID, s.wanted.digest, meta.ResourceVersion, meta.Generation, ""
	if meta.Generation != 0 {
		e.Owned = s.ownedDigest(meta)
	}
	e.Masked = s.Object.Masked != nil
	e.Expires = s.ID.Is(object.Job) && object.At(s.Object.Object, "spec", "ttlSecondsAfterFinished") != nil
	return e
}

// Recorded returns the record of an object that the step has just written.
func (s *Step) Recorded(stored *unstructured.Unstructured, meta *metav1.ObjectMeta) inventory.Entry {
	e := s.inSync(meta)
	rewritten := fields.Rewritten(s.Write.Content, stored.Object)
	if s.predicted != nil && s.Live != nil && stored.GetGeneration() == s.predicted.GetGeneration() {
		// A webhook that acts on real writes only may also add to an atomic value.
		for _, c := range fields.Changes(s.predicted.Object, stored.Object) {
			if c.Path.Root() != "metadata" {
				rewritten = append(rewritten, c)
			}
		}
	}
	e.Rewritten = nil
	for _, c := range rewritten {
		if e.Rewritten == nil {
			e.Rewritten = map[string]string{}
		}
		e.Rewritten[s.pathKey(c.Path)] = s.key.Digest(c.After)
	}
	return e
}

// pathKey is how a path is stored. A list key can be a chart's secret value.
func (s *Step) pathKey(path fields.Pattern) string {
	if s.Object.Masked != nil {
		return s.key.Digest(path.String())
	}
	return path.String()
}

// Announced returns the record to store before the step writes, and whether one
// is needed: an object must be in the inventory before it exists.
func (s *Step) Announced(inv *inventory.Inventory) (inventory.Entry, bool) {
	e, recorded := inv.Get(s.ID)
	masks := s.Object.Masked != nil && !e.Masked
	if recorded && s.Action == Update && e.UID == s.Live.UID {
		e.Masked = e.Masked || masks
		return e, masks
	}
	return inventory.Entry{ID: s.ID, Version: s.Entry.Version, Rank: s.Entry.Rank, Digest: e.Digest, Fights: e.Fights, Masked: s.Masked}, true
}
