package migrate

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/validate"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// views is one object as read at several versions. The server prunes each read
// by the schema of its version and does not say which one is stored, so only
// all of them together show every stored value.
type views map[string]*unstructured.Unstructured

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
	read := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return k.readPage(ctx, pool[0], options)
	}
	return found, eachItem(ctx, read, func(item *unstructured.UnstructuredList) error {
		if found.objects > 0 && found.objects%pageSize == 0 && k.progress != nil {
			k.progress("has checked " + count(found.objects))
		}
		v := views{}
		for i, version := range k.versions {
			v[version] = &item.Items[i]
		}
		return k.examine(ctx, v, found)
	})
}

// readPage reads one page at every version. Each item of the result is a list of
// one object's views, in the order of k.versions. A continue token names a key and
// a revision, not a version, so the same one gives the same objects each time.
func (k check) readPage(ctx context.Context, conn *connection, options metav1.ListOptions) (*internalversion.List, error) {
	var lists []*unstructured.UnstructuredList
	for _, version := range k.versions {
		var list *unstructured.UnstructuredList
		err := conn.do(ctx, func() (err error) {
			list, err = conn.Dynamic.Resource(k.live.resource(version)).List(ctx, options)
			return err
		})
		if err != nil {
			return nil, explainList(err)
		}
		if len(lists) > 0 && !slices.EqualFunc(lists[0].Items, list.Items, sameRevision) {
			return nil, errTorn
		}
		if len(lists) == 0 && options.Continue == "" {
			// The first page has no token to fix its revision.
			options.ResourceVersion = list.GetResourceVersion()
			options.ResourceVersionMatch = metav1.ResourceVersionMatchExact
		}
		for _, item := range list.Items {
			unstructured.RemoveNestedField(item.Object, "metadata", "managedFields")
		}
		lists = append(lists, list)
	}
	page := &internalversion.List{ListMeta: metav1.ListMeta{Continue: lists[0].GetContinue()}}
	for at := range lists[0].Items {
		item := &unstructured.UnstructuredList{}
		for _, list := range lists {
			item.Items = append(item.Items, list.Items[at])
		}
		page.Items = append(page.Items, item)
	}
	return page, nil
}

func sameRevision(a, b unstructured.Unstructured) bool {
	return a.GetResourceVersion() == b.GetResourceVersion()
}

// examine adds to found what the route would do to one object.
func (k check) examine(ctx context.Context, v views, found *findings) error {
	found.objects++
	name := nameOf(v[k.versions[0]])
	var atRisk []string
	note := func(version string, missing []gap, into tallies) {
		for _, g := range missing {
			if g.defaulted {
				found.defaulted.add(g.field, name)
				continue
			}
			into.add(g.field, name)
			if !slices.Contains(atRisk, version) {
				atRisk = append(atRisk, version)
			}
		}
	}
	for _, version := range k.sources {
		if v[version] != nil && k.next.has(version) {
			note(version, k.pruned(v, version, version), found.lost)
		}
	}
	for _, c := range k.conversions {
		switch {
		case v[c.from] == nil || (c.webhook && v[c.to] == nil):
		case c.webhook:
			lost, untraced := k.converted(v, c)
			note(c.from, lost, found.lost)
			note(c.from, untraced, found.untraced)
		default:
			note(c.from, k.pruned(v, c.from, c.to), found.lost)
		}
	}
	for _, t := range found.lost {
		if t.last == name {
			found.losing.add(name)
		}
	}
	if k.validates {
		for _, field := range k.newlyInvalid(ctx, v) {
			found.invalid.add(field, name)
		}
	}
	for _, version := range atRisk {
		if k.save != nil {
			if err := k.save(v[version]); err != nil {
				return err
			}
		}
	}
	return nil
}

// under returns what is left of an object under the new schema of a version.
func (k check) under(u *unstructured.Unstructured, version string) object.Map {
	content := runtime.DeepCopyJSON(u.Object)
	k.definer(version).schemas[version].Prune(content)
	return content
}

// pruned returns the values of the view at from that the new schema of to drops.
func (k check) pruned(v views, from, to string) []gap {
	return gaps(v[from].Object, k.under(v[from], to), k.live.schemas[from].Structural, false)
}

// converted judges what the webhook made of an object.
func (k check) converted(v views, c conversion) (lost, untraced []gap) {
	from := k.live.schemas[c.from].Structural
	to := k.definer(c.to).schemas[c.to].Structural
	missing, certain := trace(v[c.from].Object, v[c.to].Object, from, to)
	if certain {
		lost = missing
	} else {
		untraced = missing
	}
	defaults := gaps(v[c.from].Object, k.under(v[c.from], c.to), from, false)
	for _, g := range k.pruned(v, c.to, c.to) {
		// The webhook may have carried over an old default, or written out a
		// zero that the object never had.
		at := slices.IndexFunc(defaults, func(d gap) bool { return d.field == g.field })
		g.defaulted = g.defaulted || (at >= 0 && defaults[at].defaulted)
		if at >= 0 || slices.ContainsFunc(scalars(g.value), func(text string) bool { return !isZero(text) }) {
			lost = append(lost, g)
		}
	}
	return lost, untraced
}

// newlyInvalid returns the fields of an object that only the new schema rejects.
func (k check) newlyInvalid(ctx context.Context, v views) []string {
	from := k.live.storage()
	to := k.next.storage()
	if v[to] != nil {
		from = to
	} else if k.next.hasWebhook() && !slices.Contains(k.conversions, conversion{from: from, to: to}) {
		to = from
	}
	if v[from] == nil || !k.next.has(to) {
		return nil
	}
	fields := invalidFields(ctx, k.next.schemas[to], k.under(v[from], to))
	if len(fields) == 0 || !k.live.stores(from) {
		return fields
	}
	already := invalidFields(ctx, k.live.schemas[from], runtime.DeepCopyJSON(v[from].Object))
	return slices.DeleteFunc(fields, func(field string) bool { return slices.Contains(already, field) })
}

var subscript = regexp.MustCompile(`\[[^]]*]`)

// invalidFields names fields and kinds of fault only: the messages quote values.
func invalidFields(ctx context.Context, s *validate.Schema, content object.Map) []string {
	s.Default(content)
	var fields []string
	for _, err := range s.Check(ctx, content, nil) {
		field := subscript.ReplaceAllString(err.Field, "[*]")
		if field == "" || field == "<nil>" {
			field = "the object"
		}
		if !inStatus(field) {
			fields = append(fields, field+" ("+strings.ToLower(err.Type.String())+")")
		}
	}
	return fields
}

// findRoute adds to the two CRDs what only the objects can tell: whether their
// managedFields name a version that is to go. With an error, it returns the
// route on which they do not.
func findRoute(ctx context.Context, c *cluster.Cluster, live, next *definition, f facts) (*route, error) {
	r := newRoute(live, next, f)
	version := live.readable("")
	if r.rewrite || (len(r.dropped) == 0 && !r.dropsWebhook()) || version == "" {
		return r, nil
	}
	pool, err := connect(ctx, c, 1, expectation{definition: live})
	if err != nil {
		return r, err
	}
	defer pool.close()
	keeps := func(version string) bool { return next.has(version) && r.keeps(version) }
	err = pool[0].eachMetadata(ctx, version, func(o *metav1.PartialObjectMetadata) error {
		f.staleEntries = f.staleEntries || namesOther(o.ManagedFields, keeps)
		return nil
	})
	return newRoute(live, next, f), err
}
