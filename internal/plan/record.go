package plan

import (
	"cmp"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/redact"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// record is what an object's inventory entry is made from.
type record struct {
	wanted *wanted
	// entry is the object's, less what the server will answer to a write. It is
	// mostly the inventory's own, and so must be changed only through amend.
	entry *inventory.Entry
	// predicted is what a dry run made of the write, if there was one.
	predicted *unstructured.Unstructured
}

// recorded returns the inventory's own entry of an object, or else noEntry.
func (p *pass) recorded(id object.ID) *inventory.Entry {
	return cmp.Or(p.Inventory.Shared(id), noEntry)
}

// amend gives the record a copy of its entry, and returns that to be changed
// until the next call.
func (r *record) amend() *inventory.Entry {
	r.entry = new(*r.entry)
	return r.entry
}

// cleared reports whether an object's metadata proves that none of our fields has
// changed since it was recorded.
//
// Whoever changes or removes a field takes it out of our field set. The one write
// that does not, an apply under our own name, moves the generation or shows in
// the labels and annotations. Kinds without a generation must not have changed at all.
func (r *record) cleared(meta *metav1.ObjectMeta) bool {
	e := r.entry
	if meta.UID != e.UID {
		return false
	}
	if meta.ResourceVersion == e.ResourceVersion || meta.ResourceVersion == r.wanted.clearedAt {
		return true
	}
	if meta.Generation == 0 || meta.Generation != e.Generation || r.ownedDigest(meta) != e.Owned {
		return false
	}
	r.wanted.clearedAt = meta.ResourceVersion
	return true
}

// ownedDigest covers the fields that we own, and the labels and annotations that git sets.
func (r *record) ownedDigest(meta *metav1.ObjectMeta) string {
	labels := map[string]string{object.BundleLabel: meta.Labels[object.BundleLabel]}
	for key := range object.MapAt(r.wanted.object.Object, "metadata", "labels") {
		labels[key] = meta.Labels[key]
	}
	annotations := map[string]string{}
	for key := range object.MapAt(r.wanted.object.Object, "metadata", "annotations") {
		annotations[key] = meta.Annotations[key]
	}
	return r.wanted.key.Digest(struct {
		Set                 string
		Labels, Annotations map[string]string
	}{fields.AppliedSet(meta.ManagedFields, object.Manager(r.wanted.bundleName)), labels, annotations})
}

// inSync returns the entry of an object that is known to be as git wants it.
func (r *record) inSync(meta *metav1.ObjectMeta) *inventory.Entry {
	e := new(*r.entry)
	if e.UID != meta.UID {
		e.Failure = ""
		e.Unfinished = false
	}
	if e.Replacement != nil && !e.Replacement.Restart {
		e.Replacement = nil
	}
	e.Keep = r.wanted.unwrittenKeepMark()
	e.UID = meta.UID
	e.Digest = r.wanted.digest
	e.ResourceVersion = meta.ResourceVersion
	e.Generation = meta.Generation
	e.Owned = ""
	if meta.Generation != 0 {
		e.Owned = r.ownedDigest(meta)
	}
	git := r.wanted.object
	e.Masked = git.Masked != nil
	e.Copies = redact.Places(git.Object)
	e.Expires = e.Is(object.Job) && object.At(git.Object, "spec", "ttlSecondsAfterFinished") != nil
	return e
}

// Entry returns the inventory's entry for an object that has just been written.
func (w *Write) Entry(stored *unstructured.Unstructured, meta *metav1.ObjectMeta) *inventory.Entry {
	r := w.record
	rewritten := fields.Rewritten(w.Content, stored.Object)
	if r.predicted != nil && stored.GetGeneration() == r.predicted.GetGeneration() {
		// A webhook that acts on real writes only may also add to an atomic value.
		for _, c := range fields.Changes(r.predicted.Object, stored.Object) {
			if c.Path.Root() != "metadata" {
				rewritten = append(rewritten, c)
			}
		}
	}
	e := r.inSync(meta)
	e.Atomic = nil
	if !object.Builtin(w.Resource.Group) {
		for _, path := range fields.AtomicMaps(w.Content, meta.ManagedFields, object.Manager(r.wanted.bundleName)) {
			e.Atomic = append(e.Atomic, r.pathKey(path))
		}
	}
	e.Rewritten = nil
	for _, c := range rewritten {
		if e.Rewritten == nil {
			e.Rewritten = map[string]string{}
		}
		e.Rewritten[r.pathKey(c.Path)] = r.wanted.key.Digest(c.After)
	}
	return e
}

// rewrittenByServer reports whether a change would only undo what the server made
// of our last write. That is no drift.
func (r *record) rewrittenByServer(c fields.Change) bool {
	stored, ok := r.entry.Rewritten[r.pathKey(c.Path)]
	return ok && stored == r.wanted.key.Digest(c.Before)
}

// pathKey is how a path is stored. A key can be a secret value.
func (r *record) pathKey(path fields.Pattern) string {
	text := path.String()
	if r.wanted.object.Masked != nil || redact.String(text) != text {
		return r.wanted.key.Digest(text)
	}
	return text
}

// recordChanges adds to the plan what the inventory must say before any of its work is done.
func (p *pass) recordChanges() {
	changes := &p.plan.Changes
	for _, d := range p.steps {
		if d.Action == Unchanged && !p.Inventory.Has(d.entry) {
			changes.Set = append(changes.Set, d.entry)
		}
		if d.Action != Skip || d.wanted.handsOff == "" {
			continue
		}
		switch e, recorded := p.Inventory.Get(d.ID); {
		case !recorded:
		case d.Live == nil:
			changes.Delete = append(changes.Delete, d.ID) // It is not ours to put back, and so is not missing.
		case e.Keep != d.wanted.handsOff:
			e.Keep = d.wanted.handsOff
			changes.Set = append(changes.Set, &e)
		}
	}
	for _, d := range p.prunes {
		if d.Action == Release {
			changes.Delete = append(changes.Delete, d.ID)
		}
	}
	for _, job := range p.plan.Work {
		switch s := job.Step; {
		case s == nil || s.Cause == Implied || s.Action == Prune:
		case s.Task != nil:
			p.plan.SaveFirst = p.plan.SaveFirst || s.Task.NeedsSavedState
		default:
			if e := announce(s, p.Inventory); e != nil {
				changes.Set = append(changes.Set, e)
				p.plan.SaveFirst = true
			}
		}
	}
}

// announce returns the entry to store before a step writes, or nil if none is
// needed. An object must be in the inventory before it exists, so that a crash
// leaks none, and marked before it holds a secret.
func announce(s *Step, inv *inventory.Inventory) *inventory.Entry {
	e, recorded := inv.Get(s.ID)
	if recorded && s.Action == Update && e.UID == s.Live.UID {
		if s.Object.Masked == nil || e.Masked {
			return nil
		}
		e.Masked = true
		return new(e)
	}
	next := s.Write.record.entry
	announced := &inventory.Entry{
		ID: s.ID, Version: next.Version, Rank: next.Rank, Digest: e.Digest, Fights: e.Fights, Masked: s.Masked,
		Replacement: next.Replacement, Scaled: next.Scaled,
	}
	// For a new object the two are equal, so a first sync needs only one entry for each.
	if reflect.DeepEqual(announced, next) {
		return next
	}
	return announced
}

// written reports whether the bundle has applied an object: the inventory says
// so, or the object has been found as the bundle would apply it.
func (p *pass) written(id object.ID) bool {
	if p.recorded(id).UID != "" {
		return true
	}
	i, ok := p.graph.Index(id)
	return ok && p.steps[i].Action == Unchanged
}
