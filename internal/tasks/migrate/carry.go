package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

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

// carry works out the moves for an object, and tells owners of them. It returns nil
// if none has a value to carry.
func (r *route) carry(v views, owners *fields.Transfer) *carried {
	final := r.next.storage()
	content, all := r.combine(v)
	c := &carried{content: content}
	before := r.asStored(content)
	for _, m := range r.activeMoves {
		for _, at := range m.Sites(all) {
			if r.givesWay(m, at, all) {
				continue
			}
			s := site{Site: at, stays: schemaAt(r.next.schemas[final].Structural, at.From) != nil}
			owners.Move(all, at, s.stays)
			c.sites = append(c.sites, s)
			c.arrivals = append(c.arrivals, arrival{move: m, path: at.To, blocked: !at.To.Set(all, at.From.Value(all))})
			s.leave(all)
		}
	}
	if len(c.sites) == 0 {
		return nil
	}
	// A later move may have taken a value further, or changed its inside.
	c.arrivals = slices.DeleteFunc(c.arrivals, func(a arrival) bool { return !a.blocked && a.path.Value(all) == nil })
	for i, a := range c.arrivals {
		c.arrivals[i].blocked = a.blocked || !a.path.Set(content, runtime.DeepCopyJSONValue(a.path.Value(all)))
	}
	after := r.asStored(content)
	for i, a := range c.arrivals {
		if old := a.path.Value(before); !sameJSON(old, a.path.Value(after)) {
			c.pending = true
			c.arrivals[i].conflict = r.isChosen(old, a.path) && !r.live.mark.grafted(a.move.To)
		}
	}
	return c
}

func (s site) leave(content object.Map) {
	if !s.stays {
		s.Clear(content)
	}
}

// givesWay reports whether a value at the new path counts for more than the one at
// the old: that is only a default, or a webhook has carried it.
func (r *route) givesWay(m fields.Move, at fields.Site, all object.Map) bool {
	if !r.isChosen(at.To.Value(all), at.To) || r.live.mark.grafted(m.To) {
		return false
	}
	return slices.ContainsFunc(r.sources, func(version string) bool {
		s := r.live.schemas[version].Structural
		return isDefault(at.From.Value(all), schemaAt(s, at.From)) || r.convertsByWebhook(version, r.next.storage()) && schemaAt(s, at.To) == nil
	})
}

// isChosen reports whether a value at a path is there by more than the new schema's default.
func (r *route) isChosen(value any, path fields.Pattern) bool {
	return value != nil && !isDefault(value, schemaAt(r.next.schemas[r.next.storage()].Structural, path))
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
			if into[name] == nil {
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

// after returns the views as the check for loss must see them: a value that has
// been carried is at its new path only.
func (c *carried) after(r *route, v views) views {
	final := r.next.storage()
	moved := maps.Clone(v)
	for version, u := range v {
		if r.convertsByWebhook(version, final) {
			continue // Its values are traced to those of the final version.
		}
		content := runtime.DeepCopyJSON(u.Object)
		for _, s := range c.sites {
			s.leave(content)
		}
		for _, a := range c.arrivals {
			a.path.Set(content, a.path.Value(c.content))
		}
		moved[version] = &unstructured.Unstructured{Object: content}
	}
	return moved
}

// faults says why the values cannot be carried, without quoting any.
func (c *carried) faults(ctx context.Context, r *route) []string {
	schema := r.next.schemas[r.next.storage()]
	invalid := schema.Check(ctx, r.asStored(c.content), nil)
	var faults []string
	for _, a := range c.arrivals {
		misfit := slices.IndexFunc(invalid, func(err *field.Error) bool { return isAtOrUnder(err.Field, a.path) })
		why := ""
		switch {
		case schemaAt(schema.Structural, a.path) == nil:
			why = "the new schema has no such field"
		case a.conflict:
			why = "both paths hold a value, and the two differ"
		case a.blocked:
			why = "the new path does not lead through maps"
		case misfit >= 0:
			why = "the value does not fit the new schema (" + faultOf(invalid[misfit]) + ")"
		default:
			continue
		}
		faults = append(faults, fmt.Sprintf("%s to %s: %s", a.move.From, a.move.To, why))
	}
	return faults
}

// isAtOrUnder takes a field as validation spells it.
func isAtOrUnder(field string, path fields.Pattern) bool {
	plain := func(text string) string {
		return strings.NewReplacer(`["`, ".", `"]`, "", "[", ".", "]", "").Replace(text) + "."
	}
	return strings.HasPrefix(plain(field), plain(path.String()))
}

func faultOf(err *field.Error) string {
	if err.Type == field.ErrorTypeTypeInvalid {
		return "wrong type"
	}
	return strings.ToLower(err.Type.String())
}
