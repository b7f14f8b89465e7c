package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
)

// errHeadless is for the one value that the server keeps, and that no new object would get.
var errHeadless = errors.New("spec.clusterIP has left git, and cannot go: a headless Service stays headless")

// clearDropped sees to the values that git has dropped, and that the apply would
// leave. It removes those that can go, and has the step say why the others stay.
func (p *pass) clearDropped(ctx context.Context, d *draft, before, after *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	left, err := p.survivors(ctx, d, before, after)
	if err != nil {
		return nil, err
	}
	if locations := clearable(d.ID, left); len(locations) > 0 {
		d.toSend = new(d.request().Removing(locations...))
		if after, err = p.simulate(ctx, *d.request(), before); err != nil {
			return nil, err
		}
		if left, err = p.survivors(ctx, d, before, after); err != nil {
			return nil, err
		}
	}
	d.stays = nil
	e := d.amend()
	e.Dropped = slices.DeleteFunc(slices.Clone(e.Dropped), func(text string) bool {
		path, err := fields.ParsePattern(text)
		return err != nil || !path.Selects(after.Object) || !d.Masked && path.Selects(d.request().Content)
	})
	for _, s := range left {
		if s.Within != nil {
			continue // Admission has put it back, so it may never have been git's.
		}
		if d.ID.Is(object.Service) && s.Value == corev1.ClusterIPNone {
			return nil, errHeadless
		}
		path := d.spell(s.Path)
		d.stays = append(d.stays, path+" has left git, and stays: "+whyItStays(d.ID, s))
		if !slices.Contains(e.Dropped, path) {
			e.Dropped = append(e.Dropped, path)
		}
	}
	if len(e.Dropped) == 0 {
		e.Dropped = nil // As it is read back.
	}
	return after, nil
}

// survivors returns the values that git has dropped, that are still there after the
// write, and that are not merely the default.
func (p *pass) survivors(ctx context.Context, d *draft, before, after *unstructured.Unstructured) ([]fields.Survivor, error) {
	left := fields.Survivors(d.Live.ManagedFields, after, d.request().Manager())
	left = slices.DeleteFunc(left, func(s fields.Survivor) bool {
		return !fields.Equal(s.Value, s.Path.Value(before.Object)) || s.Within != nil && !d.wasAtomic(s.Within, before.Object)
	})
	if len(left) == 0 {
		return nil, nil
	}
	fresh, err := p.local.Defaulted(ctx, d.request().Body())
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(left, func(s fields.Survivor) bool { return fields.Equal(s.Value, s.Path.Value(fresh.Object)) }), nil
}

// wasAtomic reports whether all of a value that we owned as one piece came from git.
// An empty map is owned in the same way, and what the server then put in it did not.
func (d *draft) wasAtomic(path fields.Pattern, live object.Map) bool {
	_, isMap := path.Value(live).(object.Map)
	return !isMap || slices.Contains(d.entry.Atomic, d.pathKey(path))
}

// clearable returns the survivors that the apply can be made to remove, and that nobody still wants.
func clearable(id object.ID, left []fields.Survivor) []fields.Location {
	wants := func(e metav1.ManagedFieldsEntry) bool { return !owner.Superseded(id.Group, e) }
	var locations []fields.Location
	for _, s := range left {
		if s.Within != nil || len(s.Owners) > 0 && !slices.ContainsFunc(s.Owners, wants) {
			locations = append(locations, s.Location)
		}
	}
	return locations
}

func whyItStays(id object.ID, s fields.Survivor) string {
	var managers []string
	for _, e := range s.Owners {
		managers = append(managers, e.Manager)
	}
	_, runsPods := object.PodTemplatePath(id.GroupKind())
	switch {
	case len(managers) > 0:
		return fmt.Sprintf("%s sets it too, so remove it there", strings.Join(managers, " and "))
	case holdsData(id) || runsPods || !object.Builtin(id.Group):
		return "the server or an admission webhook puts it back"
	}
	return "the server keeps it. To replace the object with one that lacks it, delete it and sync again"
}

// Remainder returns a second request, if the write has left what its dry run showed
// it to remove. That happens when a list has stopped being atomic in between.
func (w *Write) Remainder(stored *unstructured.Unstructured) (write.Request, bool) {
	predicted := w.record.predicted
	if predicted == nil || object.Builtin(w.Resource.Group) {
		return write.Request{}, false
	}
	r := write.Request{Bundle: w.Bundle, Resource: w.Resource, Content: w.Content}
	for _, s := range fields.Survivors(predicted.GetManagedFields(), stored, r.Manager()) {
		if s.Within != nil {
			r.Remove = append(r.Remove, s.Location)
		}
	}
	return r, len(r.Remove) > 0
}

// referrer returns which object still names another, in a value that git has dropped, or "".
func (f *pruneFacts) referrer(ctx context.Context, id object.ID) (string, error) {
	for _, d := range f.withDropped() {
		if id.Namespace != "" && d.ID.Namespace != "" && id.Namespace != d.ID.Namespace {
			continue
		}
		u := d.predicted
		if d.Action != Update || u == nil {
			var err error
			if u, err = f.view.Get(ctx, d.ID); err != nil {
				return "", err
			}
		}
		for _, text := range d.entry.Dropped {
			if path, err := fields.ParsePattern(text); err == nil && u != nil && mentions(u.Object, path, id.Name) {
				return fmt.Sprintf("%s still names it, in %s", d.ID, text), nil
			}
		}
	}
	return "", nil
}

// mentions reports whether any string at or under a path is the name.
func mentions(m object.Map, path fields.Pattern, name string) bool {
	found := false
	path.Each(m, func(at fields.Pattern, value any) {
		found = found || value == any(name) || mentions(m, at.Child("*"), name)
	})
	return found
}
