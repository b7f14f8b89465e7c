package plan

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
)

// candidate is an object that has left git. Its functions tell what its metadata
// cannot, and are called only when the answer matters.
type candidate struct {
	id   object.ID
	meta *metav1.ObjectMeta
	// markInGit is a mark against pruning that git had, and that was not written to the object.
	markInGit string
	// stateNamespace is evenkeel's own.
	stateNamespace string
	// reader says which workload may yet read the object, and referrer which object
	// names it in a value that git has dropped. Each returns "" for none.
	reader, referrer func() string
	// ownAccess reports whether evenkeel's own rights depend on the object.
	ownAccess func() bool
	// contents says what would be deleted with an object that holds data.
	contents func() string
	// survivor names a part of those contents that is to stay, as a clause, or returns "".
	survivor func() string
}

// A guard returns why a candidate must stay, or "".
type guard struct {
	// overridable guards give way to the prune annotation.
	overridable bool
	reason      func(candidate) string
}

// guards are the prune guards, in the order in which their reasons are given.
var guards = []guard{
	{reason: isPaused},
	{reason: isMarked},
	{reason: wasMarked, overridable: true},
	{reason: isStateNamespace},
	{reason: isStillRead},
	{reason: func(c candidate) string { return c.referrer() }},
	{reason: takesData, overridable: true},
	{reason: takesSurvivor},
	{reason: grantsOwnAccess, overridable: true},
}

// keepNote returns the note of a candidate that a guard keeps, or "".
func keepNote(c candidate) string {
	overridden := c.meta.Annotations[object.PruneAnnotation] == "true"
	for _, g := range guards {
		if g.overridable && overridden {
			continue
		}
		reason := g.reason(c)
		if reason == "" {
			continue
		}
		if g.overridable {
			reason += ". To prune it, annotate it with " + object.PruneAnnotation + `: "true"`
		}
		return keptBecause + reason
	}
	return ""
}

const keptBecause = "is kept, not pruned: "

func isPaused(c candidate) string {
	if c.meta.Annotations[object.PausedAnnotation] != "true" {
		return ""
	}
	return "it is paused by " + object.PausedAnnotation
}

func isMarked(c candidate) string {
	mark := owner.KeepMark(c.meta)
	if mark == "" {
		return ""
	}
	return "it is marked " + mark
}

func wasMarked(c candidate) string {
	if c.markInGit == "" {
		return ""
	}
	return "in git it was marked " + c.markInGit
}

func isStateNamespace(c candidate) string {
	if c.id != object.NewID(object.Namespace, "", c.stateNamespace) {
		return ""
	}
	return "it is evenkeel's own namespace"
}

func isStillRead(c candidate) string {
	if !c.id.Is(object.ConfigMap) && !c.id.Is(object.Secret) && !c.id.Is(object.ServiceAccount) && !c.id.IsRBAC() {
		return ""
	}
	return c.reader()
}

func takesData(c candidate) string {
	if !holdsData(c.id) {
		return ""
	}
	reason := "deleting it would delete " + c.contents()
	if holdsObjects(c.id) {
		reason += c.survivor()
	}
	return reason
}

func takesSurvivor(c candidate) string {
	if !holdsObjects(c.id) || c.survivor() == "" {
		return ""
	}
	return takesData(c)
}

func grantsOwnAccess(c candidate) string {
	if !c.id.IsRBAC() && !c.id.Is(object.ServiceAccount) || !c.ownAccess() {
		return ""
	}
	return "evenkeel's own access depends on it"
}

// holdsObjects reports whether deleting an object deletes others.
func holdsObjects(id object.ID) bool { return id.Is(object.Namespace) || id.Is(object.CRD) }

// holdsData reports whether deleting an object takes data with it.
func holdsData(id object.ID) bool {
	return holdsObjects(id) || id.Is(object.Claim) || id.Is(object.Volume)
}

// contentsOf says what would go with an object that holds data, without counting it.
func contentsOf(id object.ID) string {
	switch {
	case id.Is(object.Namespace):
		return "everything in it"
	case id.Is(object.CRD):
		return "every object of its kind"
	}
	return "the data on its volume"
}

// survivorIn names an object in a Namespace or of a CRD that is in git or is kept,
// as a clause, or returns "". defines reports whether a kind is that of the CRD.
func survivorIn(container object.ID, defines func(schema.GroupKind) bool, inGit *Siblings, prunes []*draft) string {
	inside := func(id object.ID) bool {
		if container.Is(object.CRD) {
			return defines(id.GroupKind())
		}
		return id.Namespace == container.Name && !object.ClusterScoped(id.GroupKind())
	}
	wanted := slices.DeleteFunc(slices.Collect(maps.Keys(inGit.claims)), func(id object.ID) bool { return !inside(id) })
	if len(wanted) > 0 {
		return fmt.Sprintf(", including %s, which is still in git", slices.MaxFunc(wanted, object.Compare))
	}
	if i := slices.IndexFunc(prunes, func(d *draft) bool { return d.Action == Keep && inside(d.ID) }); i >= 0 {
		return fmt.Sprintf(", including %s, which is kept", prunes[i].ID)
	}
	return ""
}

// containersLast returns the prunes in the order in which to guard them: what is
// kept must be known before its Namespace or CRD is decided on.
func containersLast(prunes []*draft) []*draft {
	var objects, containers []*draft
	for _, d := range prunes {
		if holdsObjects(d.ID) {
			containers = append(containers, d)
		} else {
			objects = append(objects, d)
		}
	}
	return append(objects, containers...)
}

// massPrune reports whether pruning so many of a bundle's objects needs the user's word.
func massPrune(doomed, had int) bool {
	const alwaysAllowed = 10
	return doomed > alwaysAllowed && 2*doomed > had
}
