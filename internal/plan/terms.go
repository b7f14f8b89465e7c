package plan

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/migrate"
)

// terms returns what the user has said about the values of a CRD's objects.
func (p *pass) terms(crd string) (migrate.Terms, error) {
	allowed, lossErr := config.AllowedLosses(crd, slices.Concat(p.options.AllowDataLoss, p.Bundle.Spec.AllowDataLoss))
	moves, movesErr := p.Bundle.Spec.MovesOf(crd)
	return migrate.Terms{Allowed: allowed, Moves: moves, IntentFor: intents(p.Siblings, p.options.Prune)}, cmp.Or(lossErr, movesErr)
}

// intents returns a function that says what a config means to become of a custom
// resource, if it is the config's: one of its bundles has applied it, or a
// neighbour has, from the same git.
func intents(config *Siblings, prune PruneMode) func(*unstructured.Unstructured) (migrate.Intent, bool) {
	inGit := sync.OnceValue(config.customResources)
	return func(u *unstructured.Unstructured) (migrate.Intent, bool) {
		id := object.IDOf(u)
		meta := write.Metadata(u)
		name := meta.Labels[object.BundleLabel]
		next, stays := inGit()[id]
		intent := migrate.Intent{Content: next}
		switch {
		case meta.Annotations[object.PausedAnnotation] == "true":
			return intent, false
		case !owner.Applied(meta, name):
			intent.Managers = owner.NeighbourManagers(id, meta)
			return intent, stays
		}
		intent.Managers = []string{object.Manager(name)}
		pruned := config.rendered[name] && config.AllRendered() && prune != PruneNever && owner.KeepMark(meta) == ""
		return intent, stays || pruned
	}
}

// customResources returns their content, by each identity that they could have.
func (s *Siblings) customResources() map[object.ID]object.Map {
	all := map[object.ID]object.Map{}
	for _, b := range s.bundles {
		for _, o := range b.Objects {
			if id := o.ID(); !object.Builtin(id.Group) {
				all[object.NewID(id.GroupKind(), cmp.Or(id.Namespace, b.DefaultNamespace()), id.Name)] = o.Object
				all[object.NewID(id.GroupKind(), "", id.Name)] = o.Object
			}
		}
	}
	return all
}
