package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/neighbour"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/redact"
)

// guardAdoption refuses the whole of a takeover if any part would lose something, so that
// no bundle is left with two owners.
func (p *pass) guardAdoption(ctx context.Context) error {
	if !p.options.Adopt {
		return nil
	}
	claims := &neighbour.Claims{Reader: p.view}
	var owners []*unstructured.Unstructured
	taken := map[object.ID]int{}
	var refusals []error
	for _, d := range p.steps {
		if d.Cause != Adoption || d.Live == nil {
			continue
		}
		units, err := claims.Of(ctx, d.ID, d.Live)
		if err != nil {
			return p.cannotTell(d, err)
		}
		for _, u := range units {
			id := object.IDOf(u)
			taken[id]++
			if taken[id] == 1 {
				owners = append(owners, u)
			}
			label, err := claims.TrackingLabel(ctx, u, d.ID, d.Live)
			if err != nil {
				return p.cannotTell(d, err)
			}
			p.untrack(d, label, u)
		}
		refusal, err := p.lostValue(ctx, d)
		if err != nil {
			return err
		}
		refusals = append(refusals, refusal)
	}
	for _, u := range owners {
		id := object.IDOf(u)
		danger, err := claims.DangerOf(ctx, u)
		if err != nil {
			return err
		}
		if danger.What != "" {
			refusals = append(refusals, problem.Hint(
				fmt.Errorf("bundle %s takes nothing over: %s has %d of its objects, and %s", p.name, id, taken[id], danger.What),
				"run this, and then sync again:\n  %s", strings.Join(danger.Commands, "\n  ")))
		}
	}
	if p.plan.Refusal == nil {
		p.plan.Refusal = errors.Join(refusals...)
	}
	return nil
}

func (p *pass) cannotTell(d *draft, err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	return faultInGit{problem.Hint(fmt.Errorf("bundle %s takes nothing over: whether the owner of %s would take it back cannot be told: %w", p.name, d.ID, err),
		"take over with the right to read Flux's and Argo CD's objects")}
}

// lostValue returns the refusal of an object that has a variable where the cluster has none.
// One that the cluster has too, as in a script, was never meant to be substituted.
func (p *pass) lostValue(ctx context.Context, d *draft) (refusal, _ error) {
	variables := object.Variables(d.Object.Object)
	if len(variables) == 0 || d.Action == Unknown {
		return nil, nil
	}
	live, err := p.liveCopy(ctx, d)
	if err != nil {
		return nil, err
	}
	applied := live.DeepCopy()
	applied.SetManagedFields(nil)
	kept := object.Variables(applied.Object)
	for _, v := range variables {
		if slices.ContainsFunc(kept, func(k object.Variable) bool { return k.Text == v.Text }) {
			continue
		}
		what := "the variable " + v.Text
		if d.Masked || d.ID.Is(object.Secret) {
			what = "a ${...}"
		}
		return problem.Hint(
			fmt.Errorf("%s (%s): is not taken over: %s holds %s, which nothing has substituted, and the live object does not", d.ID, d.Object.Origin, redact.String(v.Path), what),
			"pass --expand and the entry point, to substitute as Flux does; or write the value out"), nil
	}
	return nil, nil
}

// untrack has the label removed by which an Application tracks an object, unless something relies on it.
func (p *pass) untrack(d *draft, label string, app *unstructured.Unstructured) {
	if label == "" {
		return
	}
	value := d.Live.Labels[label]
	why := ""
	switch set, inGit := d.Object.GetLabels()[label]; {
	case inGit && set != value:
		return
	case inGit:
		why = "git sets it"
	case p.selectedBy(d, label, value):
		why = "a selector uses it"
	default:
		d.request().Untrack = label
		return
	}
	p.warnOnce(d.ID, fmt.Sprintf("keeps the label %s, since %s. Argo CD tracks by it, so delete %s only with kubectl, which does not cascade", label, why, object.IDOf(app)))
}

// selectedBy reports whether a selector in git may pick an object by a label. Those of built-in
// kinds pick pods or namespaces, and cluster roles in the case of an aggregation.
func (p *pass) selectedBy(d *draft, label, value string) bool {
	pickable := d.ID.Is(object.Pod) || d.ID.Is(object.Namespace) || d.ID.Is(object.ClusterRole)
	for _, b := range p.Siblings.bundles {
		for _, o := range b.Objects {
			id := o.ID()
			itself := id.GroupKind() == d.ID.GroupKind() && id.Name == d.ID.Name
			if (pickable || itself || !object.Builtin(id.Group)) && selects(o.Object, false, label, value) {
				return true
			}
		}
	}
	return false
}

// selects looks for a label in whatever is called a selector.
func selects(v any, inSelector bool, label, value string) bool {
	switch v := v.(type) {
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return selects(item, inSelector, label, value) })
	case object.Map:
		if inSelector && (v[label] == value || v["key"] == label) {
			return true
		}
		for key, inner := range v {
			if selects(inner, inSelector || strings.Contains(strings.ToLower(key), "selector"), label, value) {
				return true
			}
		}
	}
	return false
}
