package migrate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// carried is what a route's moves make of one object.
type carried struct {
	// content is the object at the final version, with each value at its new path too.
	content object.Map
	// pending says that this is not yet what is stored.
	pending bool
	// sites are where values were taken from, and arrivals where they end up.
	sites    []site
	arrivals []arrival
}

// site is a place from which a value was taken.
type site struct {
	fields.Site
	// stays says that the new schema keeps the old path, and so the value there.
	stays bool
}

// arrival is the place to which a move brings a value.
type arrival struct {
	move fields.Move
	path fields.Pattern
	// conflict says that the object has another value there, and blocked that the
	// way there is missing or taken.
	conflict, blocked bool
}

// carrier makes the moves in one object.
type carrier struct {
	*route
	carried
	// all is the object with every stored value, as the moves so far have left it.
	all object.Map
	// git is its next version, if git owns it.
	git     object.Map
	entries []metav1.ManagedFieldsEntry
	owners  *fields.Transfer
}

// carry works out the moves for an object, and tells owners of them. It returns nil
// if none has a value to carry.
func (r *route) carry(ctx context.Context, v views, owners *fields.Transfer) *carried {
	meta := write.Metadata(v.any())
	c := carrier{route: r, git: r.terms.nextContent(r.live, r.next.storage(), meta), entries: meta.ManagedFields, owners: owners}
	c.content, c.all = r.combine(v)
	stored := runtime.DeepCopyJSON(c.content)
	before := r.asStored(stored)
	for _, m := range r.activeMoves {
		for _, at := range m.Sites(c.all) {
			c.take(m, at)
		}
	}
	if len(c.sites) == 0 {
		return nil
	}
	// A later move may have taken a value further, or changed its inside.
	c.arrivals = slices.DeleteFunc(c.arrivals, func(a arrival) bool { return !a.blocked && !a.conflict && a.path.Value(c.all) == nil })
	for i, a := range c.arrivals {
		c.arrivals[i].blocked = a.blocked || !a.path.Set(c.content, runtime.DeepCopyJSONValue(a.path.Value(c.all)))
	}
	after := r.asStored(c.content)
	for i, a := range c.arrivals {
		inPlace := a.path.Value(after) != nil && sameJSON(a.path.Value(before), a.path.Value(after))
		c.pending = c.pending || !inPlace || a.path.Value(stored) == nil
		c.arrivals[i].conflict = a.conflict && (!inPlace || a.path.Value(stored) == nil)
	}
	// The server forgives nothing in a map that changes.
	if c.pending && c.git != nil {
		corrected := corrections(c.git, fieldsOf(r.next.schemas[r.next.storage()].Check(ctx, after, nil)))
		fill(corrected, c.content)
		c.content = corrected
	}
	return &c.carried
}

// take makes one move, unless what is at the new path counts for more.
func (c *carrier) take(m fields.Move, at fields.Site) {
	s := site{Site: at, stays: schemaAt(c.next.schemas[c.next.storage()].Structural, at.From) != nil}
	value := at.From.Value(c.all)
	there := at.To.Value(c.all)
	arrived := slices.ContainsFunc(c.arrivals, func(a arrival) bool { return a.path.String() == at.To.String() })
	contested := arrived || there != nil && !c.isDefaulted(at.To)
	switch {
	case s.stays && m.From.Selects(c.git) && !m.To.Selects(c.git):
		return // Git's next apply would undo it.
	case !at.To.InList() && at.To.Value(c.git) != nil:
		// That apply will set this value, which may be one that the new schema takes.
		value = runtime.DeepCopyJSONValue(at.To.Value(c.git))
		contested = false
	case !contested || arrived:
	case c.live.mark.grafted(m.To):
		// The copy took the old path's owners along. So whoever owns that now has written
		// it since, and if nobody does, the new path has the last word.
		contested = false
		if len(fields.OwnersOf(c.entries).Of(c.all, at.From)) == 0 && !at.From.InList() {
			value = there
		}
	case c.isDefaulted(at.From) || c.webhookCarries(at):
		return
	}
	c.owners.Move(c.all, at, s.stays)
	c.sites = append(c.sites, s)
	a := arrival{move: m, path: at.To, conflict: contested && !sameJSON(there, value)}
	a.blocked = !at.To.Set(c.all, value)
	c.arrivals = append(c.arrivals, a)
	s.leave(c.all)
}

func (s site) leave(content object.Map) {
	if !s.stays {
		s.Clear(content)
	}
}

// isDefaulted reports whether the value at a path may be there by a default alone: it
// equals one of the live CRD's, and nobody has applied it.
func (c *carrier) isDefaulted(path fields.Pattern) bool {
	applies := slices.DeleteFunc(slices.Clone(c.entries), func(e metav1.ManagedFieldsEntry) bool {
		return e.Operation != metav1.ManagedFieldsOperationApply
	})
	owners := fields.OwnersOf(applies)
	applied := slices.ContainsFunc(owners.Of(c.all, path), func(manager string) bool {
		return len(owners.Whole(manager, c.all, path)) == len(path)
	})
	return !applied && slices.ContainsFunc(c.live.names(), func(version string) bool {
		return isDefault(path.Value(c.all), schemaAt(c.live.schemas[version].Structural, path))
	})
}

// webhookCarries reports whether a value at the new path can only be a conversion webhook's.
func (c *carrier) webhookCarries(at fields.Site) bool {
	return slices.ContainsFunc(c.sources, func(version string) bool {
		return c.convertsByWebhook(version, c.next.storage()) && schemaAt(c.live.schemas[version].Structural, at.To) == nil
	})
}

// asStored returns a copy of an object as the incoming CRD would store it.
func (r *route) asStored(content object.Map) object.Map {
	return storedUnder(r.next.schemas[r.next.storage()], content)
}

// combine returns copies of an object: at the final version, or else as near as it
// can be read, and with the values of all its views.
func (r *route) combine(v views) (final, all object.Map) {
	base := cmp.Or(v[r.next.storage()], v.any())
	all = runtime.DeepCopyJSON(base.Object)
	for _, version := range slices.Sorted(maps.Keys(v)) {
		fill(all, v[version].Object)
	}
	if v[r.next.storage()] == nil {
		return runtime.DeepCopyJSON(all), all
	}
	return runtime.DeepCopyJSON(base.Object), all
}

// fill adds to a value whatever only another form of it has.
func fill(into, from any) {
	switch into := into.(type) {
	case object.Map:
		more, _ := from.(object.Map)
		for name, value := range more {
			if _, has := into[name]; !has {
				into[name] = runtime.DeepCopyJSONValue(value)
			} else {
				fill(into[name], value)
			}
		}
	case []any:
		if more, _ := from.([]any); len(more) == len(into) {
			for i := range into {
				fill(into[i], more[i])
			}
		}
	}
}
