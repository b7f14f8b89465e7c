package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
)

// examineMoves returns what the moves make of an object, or nil.
func (k check) examineMoves(ctx context.Context, v views, found *findings) *carried {
	if len(k.activeMoves) == 0 {
		return nil
	}
	name := nameOf(v.any())
	c := k.carry(ctx, v, fields.NewTransfer(nil))
	found.unmoved = found.unmoved || slices.ContainsFunc(v.any().GetManagedFields(), fields.Parked)
	if c == nil {
		return nil
	}
	for _, fault := range c.faults(ctx, k.route) {
		if k.canCarry(v) || strings.HasSuffix(fault, noSuchField) {
			found.unmovable.add(fault, name)
		}
	}
	if !k.canCarry(v) {
		return nil
	}
	if c.pending {
		found.unmoved = true
		for _, a := range c.arrivals {
			found.moved.add(fmt.Sprintf("%s to %s", a.move.From, a.move.To), name)
		}
	}
	return c
}

// canCarry is false while a webhook, which may carry a value itself, cannot be asked.
func (k check) canCarry(v views) bool {
	final := k.next.storage()
	return v[final] != nil || !slices.ContainsFunc(k.sources, func(version string) bool { return k.convertsByWebhook(version, final) })
}

// showing returns a version at which an object shows each value that is to move.
func (r *route) showing(v views, c *carried) []string {
	var versions []string
	for _, s := range c.sites {
		shows := func(version string) bool { return v[version] != nil && s.From.Value(v[version].Object) != nil }
		if at := slices.IndexFunc(r.sources, shows); at >= 0 && !slices.ContainsFunc(versions, shows) {
			versions = append(versions, r.sources[at])
		}
	}
	return versions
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

const noSuchField = "the new schema has no such field"

// faults says why the values cannot be carried, without quoting any.
func (c *carried) faults(ctx context.Context, r *route) []string {
	schema := r.next.schemas[r.next.storage()]
	invalid := schema.Check(ctx, r.asStored(c.content), nil)
	var faults []string
	for _, a := range c.arrivals {
		misfit := slices.IndexFunc(invalid, func(err *field.Error) bool { return isAtOrUnder(err.Field, a.path) })
		why := ""
		switch {
		case a.conflict:
			why = "both paths hold a value, and the two differ"
		case schemaAt(schema.Structural, a.path) == nil:
			why = noSuchField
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

// withoutCopies returns the views of an object without what a move that git has since
// given up has left: a second copy of a value that is still where it was.
func (r *route) withoutCopies(v views) views {
	abandoned := r.live.mark.grafts()
	if len(abandoned) == 0 || len(r.activeMoves) > 0 {
		return v
	}
	clean := views{}
	for version, u := range v {
		clean[version] = u.DeepCopy()
		for _, m := range abandoned {
			for _, at := range m.Sites(u.Object) {
				if sameJSON(at.From.Value(u.Object), at.To.Value(u.Object)) {
					at.Reversed().Clear(clean[version].Object)
				}
			}
		}
	}
	return clean
}
