package diff

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-dev/evenkeel/internal/handoff"
	"github.com/evenkeel-dev/evenkeel/internal/handoff/bundles"
	"github.com/evenkeel-dev/evenkeel/internal/handoff/plans"
	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
	"github.com/evenkeel-dev/evenkeel/render"
)

// Options are the choices of the sync that is planned. The zero value has the
// defaults of `evenkeel sync`.
type Options struct {
	// StateNamespace holds the inventories. The default is evenkeel-system.
	StateNamespace string
	// Only names the one bundle to plan. The others still count, so that an
	// object that moves to one of them is not pruned.
	Only string
	// NoPrune keeps the objects that have left a bundle.
	NoPrune bool
	// AllowMassPrune allows a bundle to lose most of its objects.
	AllowMassPrune bool
	// Adopt takes over objects that belong to another bundle or tool.
	Adopt bool
	// AllowDataLoss names the CRDs whose upgrade may drop values, after a backup.
	AllowDataLoss []string
	// Verify compares every object, even one whose metadata shows no change.
	Verify bool
	// ReadOnly sends no dry run. Otherwise that is chosen where one is forbidden.
	ReadOnly bool

	// optionsBox lets the command line give every option that sync has.
	optionsBox
}

func (o Options) request(cfg *rest.Config) (*plans.Request, error) {
	if given := handoff.Get[plans.Request](o); given != nil {
		return given, nil
	}
	if cfg == nil {
		return nil, errors.New("no cluster to compare with: the rest.Config is nil")
	}
	opts := reconcile.Options{Only: o.Only, Verify: o.Verify, Options: plan.Options{
		Adopt: o.Adopt, AllowMassPrune: o.AllowMassPrune, AllowDataLoss: o.AllowDataLoss, ReadOnly: o.ReadOnly,
	}}
	if o.NoPrune {
		opts.Prune = plan.PruneNever
	}
	c, err := cluster.Connect(cfg, o.StateNamespace)
	return &plans.Request{Cluster: c, Options: opts}, err
}

// Compute returns what a sync of the bundles would do to a cluster. It writes
// nothing. What a sync would refuse, a bundle that did not render included, is
// in the plan; an error means that there is no plan.
func Compute(ctx context.Context, cfg *rest.Config, rendered []render.Bundle, opts Options) (*Plan, error) {
	request, err := opts.request(cfg)
	if err != nil {
		return nil, err
	}
	c := request.Cluster
	in := &plans.Previewed{Bundles: bundles.Unwrap(rendered), Options: request.Options, StateNamespace: c.StateNamespace}
	named := func(name string) bool {
		return slices.ContainsFunc(in.Bundles, func(b *bundle.Bundle) bool { return b.Spec.Name == name })
	}
	if named("") {
		return nil, problem.Hint(errors.New("a bundle needs a name before it meets a cluster"), "set its Name")
	}
	if only := in.Options.Only; only != "" && !named(only) {
		return nil, fmt.Errorf("there is no bundle named %q", only)
	}
	// Without this, a cluster that cannot be reached would show as a refusal of each bundle.
	if _, err = c.Resources(ctx); err != nil {
		return nil, err
	}
	if in.Plans, err = reconcile.Preview(ctx, c, in.Bundles, in.Options); err != nil {
		return nil, err
	}
	mode := ModeDryRun
	for _, p := range in.Plans {
		as, err := in.Options.Access.Connect(c, p.Bundle.Spec)
		if err != nil {
			continue // It is the plan's refusal.
		}
		readPruned(ctx, as, p)
		if mode == ModeDryRun && (in.Options.ReadOnly || p.ReadOnly || onlyReads(ctx, as, p)) {
			mode = ModeReadOnly
		}
	}
	out := publish(mode, in.Plans)
	handoff.Put(out, in)
	return out, ctx.Err()
}

// readPruned fetches the objects that the plan deletes, which it knows by their
// metadata only. One that cannot be read is shown by name.
func readPruned(ctx context.Context, c *cluster.Cluster, p *plan.Plan) {
	var g errgroup.Group
	g.SetLimit(plan.Concurrency)
	for _, s := range p.Prunes {
		if s.Action == plan.Prune && s.Live != nil && !s.Masked {
			g.Go(func() (err error) {
				s.Before, err = c.Client(s.Resource, s.ID.Namespace).Get(ctx, s.ID.Name, metav1.GetOptions{})
				return err
			})
		}
	}
	_ = g.Wait()
}

// onlyReads reports whether a dry run would be forbidden, so that the mode is
// stated rightly also for a plan that needed none.
func onlyReads(ctx context.Context, c *cluster.Cluster, p *plan.Plan) bool {
	i := slices.IndexFunc(p.Steps, func(s *plan.Step) bool { return s.Resource.Kind != "" && !s.Implicit })
	client, err := authorizationclient.NewForConfigAndClient(c.Config, c.HTTP)
	if i < 0 || err != nil {
		return false
	}
	s := p.Steps[i]
	review, err := client.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "patch", Group: s.Resource.Group, Resource: s.Resource.Resource, Namespace: s.ID.Namespace, Name: s.ID.Name,
		}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil && !review.Status.Allowed
}
