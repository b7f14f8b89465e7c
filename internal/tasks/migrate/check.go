package migrate

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// check works out what a route would do to the objects.
type check struct {
	*route
	versions []string // those to read at
	// validates also finds the objects that the new schema makes invalid.
	validates bool
	// save, if set, is given each view in which a value is at risk.
	save     func(*unstructured.Unstructured) error
	progress func(string)
}

func (k check) run(ctx context.Context, c *cluster.Cluster) (*findings, error) {
	found := newFindings()
	if len(k.versions) == 0 {
		return found, nil
	}
	pool, err := connect(ctx, c, 1, expectation{definition: k.live})
	if err != nil {
		return found, err
	}
	defer pool.close()
	return found, pool[0].eachObject(ctx, k.versions, func(v views) error {
		if found.objects > 0 && found.objects%pageSize == 0 && k.progress != nil {
			k.progress("has checked " + count(found.objects))
		}
		return k.examine(ctx, v, found)
	})
}

// examine adds to found what the route would do to one object.
func (k check) examine(ctx context.Context, stored views, found *findings) error {
	found.objects++
	name := nameOf(stored.any())
	v := k.withoutCopies(stored)
	var atRisk []string
	c := k.examineMoves(ctx, stored, found)
	if c != nil {
		v = c.after(k.route, stored)
		if c.pending {
			atRisk = k.showing(stored, c)
		}
	}
	for _, d := range k.dropped(v, c != nil) {
		if k.note(d, stored[d.version], name, found) && !slices.Contains(atRisk, d.version) {
			atRisk = append(atRisk, d.version)
		}
	}
	if len(atRisk) > 0 {
		found.saved++
	}
	if k.validates {
		k.validate(ctx, stored, c, found)
	}
	for _, version := range atRisk {
		if k.save != nil {
			if err := k.save(stored[version]); err != nil {
				return err
			}
		}
	}
	return nil
}

// drop is a value of the view at a version that will not be as it is.
type drop struct {
	gap
	version string
	// untraced says that it may have come out of a webhook in another form.
	untraced bool
}

// dropped returns the values of an object that the route does not keep. One that
// has moves will be stored at the final version, whatever becomes of the others.
func (k check) dropped(v views, hasMoves bool) []drop {
	var drops []drop
	add := func(version string, missing []gap, untraced bool) {
		for _, g := range missing {
			drops = append(drops, drop{g, version, untraced})
		}
	}
	for _, version := range k.sources {
		if v[version] != nil && k.next.has(version) && (!hasMoves || version == k.next.storage()) {
			add(version, k.pruned(v, version, version), false)
		}
	}
	for _, c := range k.conversions {
		switch {
		case v[c.from] == nil || (c.webhook && v[c.to] == nil):
		case c.webhook:
			lost, untraced := k.converted(v, c)
			add(c.from, lost, false)
			add(c.from, untraced, true)
		default:
			add(c.from, k.pruned(v, c.from, c.to), false)
		}
	}
	return drops
}

// note files a drop of the object u, and reports whether that calls for a backup.
func (k check) note(d drop, u *unstructured.Unstructured, name string, found *findings) bool {
	if d.defaulted {
		found.defaulted.add(d.field(), name)
		return false
	}
	switch verdict := k.terms.judge(d.gap, u, k.live.schemas[d.version].Structural); {
	case verdict == intended:
		return false
	case d.untraced:
		found.untraced.add(d.field(), name)
	case verdict == allowed:
		found.allowed.add(d.field(), name)
	default:
		found.lost.add(d.field(), name)
		found.losing.add(name)
	}
	return true
}

// under returns what is left of an object under the new schema of a version.
func (k check) under(u *unstructured.Unstructured, version string) object.Map {
	content := runtime.DeepCopyJSON(u.Object)
	k.definer(version).schemas[version].Prune(content)
	return content
}

// stored is under, with the new defaults.
func (k check) stored(u *unstructured.Unstructured, version string) object.Map {
	return storedUnder(k.definer(version).schemas[version], u.Object)
}

// pruned returns the values of the view at from that the new schema of to drops, or
// replaces by a default, as it does a null that it does not allow.
func (k check) pruned(v views, from, to string) []gap {
	return gaps(v[from].Object, k.stored(v[from], to), k.live.schemas[from].Structural, true)
}
