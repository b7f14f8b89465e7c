package migrate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
)

// route is what it takes to get from the live CRD to the next. It is worked out
// afresh from the live CRD after every write, which is why a migration can be
// killed anywhere.
type route struct {
	live, next *definition
	facts

	dropped []string // versions that next lacks
	sources []string // versions at which objects may be stored
	// conversions are those that objects will go through, in the rewrite or at
	// their first write after next is in.
	conversions []conversion
	removed     []string // fields that those conversions, or next, leave no room for

	// activeMoves are those of the user's moves that this change calls for.
	activeMoves []fields.Move

	rewrite bool   // every object must be stored again before next can go in
	target  string // the version that objects are rewritten to
	// firstHop says that only the live conversion is known to handle the older
	// stored versions, so they are rewritten before it is replaced.
	firstHop bool
	// switchesConversion says that next's conversion must be in place for this route.
	switchesConversion bool
	// unverifiable says that a conversion cannot be judged, since it needs an operator
	// that only the neighbour may start.
	unverifiable bool
}

// facts are what a route depends on and the two CRDs do not hold.
type facts struct {
	// inPlace says that next is the live CRD itself: the rewrite is the purpose.
	inPlace bool
	// keepsOperator says that the incoming operator cannot be started before next is in.
	keepsOperator bool
	// nextIsPartial says that whoever applies next may first add to it, by a
	// patch that is not in the source.
	nextIsPartial bool
	// staleEntries says that objects' managedFields name a version that is not kept.
	staleEntries bool
	// operatorFirst says that the incoming operator will start before next is in, for
	// the sake of this CRD or another.
	operatorFirst bool
	terms         Terms
	// unmoved says that an object has a value for one of the user's moves to carry.
	unmoved bool
}

type conversion struct {
	from, to string
	webhook  bool
}

func newRoute(live, next *definition, f facts) *route {
	r := &route{live: live, next: next, facts: f, dropped: next.lacks(live.names()), target: live.storage()}
	stored := live.Status.StoredVersions
	storage := live.storage()
	final := next.storage()

	// Without its webhook, an object stored at another version is misread.
	stranded := r.dropsWebhook() && !slices.Equal(stored, []string{final})
	r.rewrite = f.inPlace || f.staleEntries || f.unmoved || stranded || len(next.lacks(stored)) > 0
	r.sources = r.findSources()
	r.activeMoves = r.findMoves()
	leavesStorage := stranded || !next.has(storage) || f.unmoved && storage != final

	r.switchesConversion = r.needsNextConversion()
	if r.switchesConversion && f.keepsOperator && next.hasWebhook() && !leavesStorage {
		r.switchesConversion = false
		r.unverifiable = true
	}
	if r.switchesConversion && r.rewrite && len(stored) > 1 && !live.mark.incoming() {
		r.switchesConversion = false
		r.firstHop = true
	} else if leavesStorage {
		r.target = final
	}

	webhook := live.hasWebhook()
	if r.switchesConversion {
		webhook = next.hasWebhook()
	}
	if r.rewrite {
		r.convert(r.sources, r.target, webhook)
	}
	switch {
	case r.target == final || r.unverifiable:
	case !r.firstHop:
		r.convert(r.sources, final, webhook)
	case !next.hasWebhook():
		r.convert([]string{storage}, final, false)
	}
	r.removed = r.findRemoved()
	return r
}

// from returns the route that is left once the CRD has become live.
func (r *route) from(live *definition) *route { return newRoute(live, r.next, r.facts) }

func (r *route) findSources() []string {
	if !r.rewrite {
		return slices.Clone(r.live.Status.StoredVersions)
	}
	return r.mayStore()
}

// mayStore returns the versions at which an object may be stored.
func (r *route) mayStore() []string {
	sources := slices.Clone(r.live.Status.StoredVersions)
	if !r.live.hasWebhook() {
		// storedVersions may have been trimmed by hand. Without a webhook, reading
		// at a further version can show only what is really stored.
		for _, name := range r.live.names() {
			if !r.live.stores(name) && r.live.serves(name) && (r.inPlace || !r.next.has(name)) {
				sources = append(sources, name)
			}
		}
	}
	return sources
}

// needsNextConversion reports whether the live conversion cannot be relied on
// to produce next's storage version.
func (r *route) needsNextConversion() bool {
	live := r.live
	next := r.next
	final := next.storage()
	switch {
	case r.inPlace:
		return false
	case live.mark.incoming() && next.hasWebhook():
		return true
	case !live.has(final):
		return live.hasWebhook() || next.hasWebhook()
	case live.hasWebhook() || !next.hasWebhook() || live.storage() == final:
		return false
	}
	return len(removedFields(live.schemas[live.storage()].Structural, next.schemas[final].Structural)) > 0
}

func (r *route) convert(from []string, to string, webhook bool) {
	for _, version := range from {
		if version != to {
			r.conversions = append(r.conversions, conversion{version, to, webhook})
		}
	}
}

// convertsByWebhook reports whether a webhook stands between two versions on this route.
func (r *route) convertsByWebhook(from, to string) bool {
	if r.switchesConversion {
		return from != to && r.next.hasWebhook()
	}
	return from != to && r.live.hasWebhook()
}

func (r *route) findRemoved() []string {
	var removed []string
	compare := func(from, to string) {
		removed = append(removed, removedFields(r.live.schemas[from].Structural, r.definer(to).schemas[to].Structural)...)
	}
	for _, version := range r.sources {
		if r.next.has(version) {
			compare(version, version)
		}
	}
	for _, c := range r.conversions {
		if !c.webhook {
			compare(c.from, c.to)
		}
	}
	if r.live.Spec.PreserveUnknownFields && !r.next.Spec.PreserveUnknownFields {
		removed = append(removed, "*")
	}
	slices.Sort(removed)
	return slices.Compact(removed)
}

// definer returns the CRD whose schema decides what survives at a version.
func (r *route) definer(version string) *definition {
	if r.next.has(version) {
		return r.next
	}
	return r.live
}

// rewritesUnder returns the CRD whose schema the target has during the rewrite.
func (r *route) rewritesUnder() *definition {
	if r.target != r.live.storage() || r.nextKeepsMore() {
		return r.next
	}
	return r.live
}

// dropsWebhook reports whether the route removes the conversion webhook. A
// partial next may only seem to lack it, so then it is removed only if it would
// block whoever applies next.
func (r *route) dropsWebhook() bool {
	return r.live.hasWebhook() && !r.next.hasWebhook() &&
		(!r.nextIsPartial || len(r.dropped) > 0 || r.live.mark != nil || r.live.hasOurCA())
}

// needsOperator reports whether the incoming operator must answer now.
func (r *route) needsOperator() bool { return r.switchesConversion && r.next.hasWebhook() }

// lossy reports whether only reading the objects can rule out a loss.
func (r *route) lossy() bool {
	final := r.next.schemas[r.next.storage()].Structural
	return slices.ContainsFunc(r.conversions, func(c conversion) bool { return c.webhook }) || len(r.activeMoves) > 0 ||
		slices.ContainsFunc(r.removed, func(field string) bool { return !inStatus(field) }) ||
		slices.ContainsFunc(r.sources, func(version string) bool { return defaultsNull(r.live.schemas[version].Structural, final) })
}

// unserves reports whether next stops serving a version that clients may be using.
func (r *route) unserves() bool {
	return slices.ContainsFunc(r.live.names(), func(version string) bool { return r.live.serves(version) && !r.next.serves(version) })
}

// reshapes reports whether objects will be held to another schema.
func (r *route) reshapes() bool {
	return !equality.Semantic.DeepEqual(versionOf(r.live.crd, r.live.storage()).Schema, versionOf(r.next.crd, r.next.storage()).Schema)
}

// complete reports whether the live CRD is next, as far as storage can tell.
func (r *route) complete() bool {
	return len(r.dropped) == 0 && len(r.live.lacks(r.next.names())) == 0 &&
		r.live.storage() == r.next.storage() && len(r.removed) == 0
}

// reads returns the versions at which a full check reads each object.
func (r *route) reads() []string {
	versions := slices.Clone(r.sources)
	for _, c := range r.conversions {
		if c.webhook && !slices.Contains(versions, c.to) {
			versions = append(versions, c.to)
		}
	}
	return versions
}

// keeps reports whether managedFields may go on naming a version. An apply
// converts the object to each that they name, which a webhook may be needed for.
// A moved field has its new path only at the target.
func (r *route) keeps(version string) bool {
	return version == r.target || (r.next.has(version) && !r.dropsWebhook() && !r.unmoved)
}

// cause names the change in messages: "dropping v1alpha1".
func (r *route) cause() string {
	switch dropped := r.next.lacks(r.sources); {
	case len(dropped) > 0:
		return "dropping " + strings.Join(dropped, " and ")
	case len(r.conversions) > 0:
		return "storing objects as " + r.next.storage()
	}
	return "the new schema"
}
