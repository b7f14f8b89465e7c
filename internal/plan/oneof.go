package plan

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/redact"
)

// oneOfPhrases are how validation says that two fields cannot be given together.
var oneOfPhrases = []string{
	"may not specify more than", "more than one", "may not be specified when", "may not be set when", "mutually exclusive",
	"cannot set both", "cannot be both", "not both", "cannot specify both", "exactly one", "only one", "at most one",
	"can only be set when", "may only be set when", "may only be used when", "only allowed for",
}

func aboutOneOf(complaint string) bool {
	return slices.ContainsFunc(oneOfPhrases, func(phrase string) bool { return strings.Contains(complaint, phrase) })
}

// maxRivalTrials bounds the dry runs that one refusal can cost.
const maxRivalTrials = 50

// displaceRivals handles an update that is refused because git sets one member of a
// one-of, and someone else has set another. The server knows every one-of, so it is
// asked which fields are in the way. A field that is in the way for its value is no
// alternative to git's, and stays.
func (p *pass) displaceRivals(ctx context.Context, d *draft, before *unstructured.Unstructured, refusal error) (*unstructured.Unstructured, error) {
	left := complaints(refusal)
	if !mayBeRivalry(refusal) {
		return nil, refusal
	}
	merged, err := p.merge(ctx, *d.request(), before)
	if err != nil {
		return nil, refusal
	}
	trials := 0
	for _, rival := range fields.Rivals(before.Object, merged, d.request().Manager()) {
		r := d.request().Removing(rival)
		without, err := p.merge(ctx, r, before)
		isDefault := err != nil || fields.Equal(rival.Path.Value(without.Object), rival.Path.Value(merged.Object))
		if isDefault || trials == maxRivalTrials || d.ignores(before, rival.Path) {
			continue
		}
		trials++
		after, err := p.simulate(ctx, r, before)
		rest := complaints(err)
		if err != nil && len(rest) == 0 {
			return nil, err
		}
		if len(rest) >= len(left) {
			continue
		}
		settled := slices.DeleteFunc(slices.Clone(left), func(c string) bool { return slices.Contains(rest, c) })
		if !slices.ContainsFunc(settled, aboutOneOf) && !p.local.Alternative(ctx, d.wanted.gvk(), rival.Path) {
			return nil, problem.Hint(refusal, "what git sets does not go with %s%s: remove that, or set it in git too", d.spell(rival.Path), setBy(before, rival.Path))
		}
		d.toSend = &r
		if err == nil {
			return after, nil
		}
		left = rest
		refusal = err
	}
	return nil, refusal
}

// mayBeRivalry reports whether removing a field could mend a refusal.
func mayBeRivalry(refusal error) bool {
	if denialOf(refusal) != nil {
		return aboutOneOf(strings.ToLower(refusal.Error()))
	}
	return apierrors.IsInvalid(refusal) && !slices.ContainsFunc(causes(refusal), immutableCause)
}

// complaints returns what the server has against an object, or nil if err is about something else.
func complaints(err error) []string {
	var all []string
	for _, c := range causes(err) {
		all = append(all, c.Field+": "+verdictOf(c))
	}
	if all == nil && denialOf(err) != nil {
		return []string{strings.ToLower(err.Error())}
	}
	return all
}

// ignores reports whether the user has left a field to others.
func (d *draft) ignores(live *unstructured.Unstructured, path fields.Pattern) bool {
	managers := fields.OwnersOf(live.GetManagedFields()).Of(live.Object, path)
	return slices.ContainsFunc(d.wanted.ignore, func(rule fields.Rule) bool {
		theirs := slices.ContainsFunc(managers, func(name string) bool { return fields.Glob(rule.Manager, name) })
		return rule.Path.Covers(live.Object, path) && (rule.Manager == "" || theirs)
	})
}

// spell returns a path as it may be printed or stored. A key can be a secret value.
func (d *draft) spell(path fields.Pattern) string {
	if d.Masked {
		path = path.WithoutKeys()
	}
	return redact.String(path.String())
}

// setBy returns a clause that names the owner of a field, or "".
func setBy(live *unstructured.Unstructured, path fields.Pattern) string {
	managers := fields.OwnersOf(live.GetManagedFields()).Of(live.Object, path)
	managers = slices.DeleteFunc(managers, func(name string) bool { return strings.HasPrefix(name, object.ManagerPrefix) })
	if len(managers) == 0 {
		return ""
	}
	return ", which " + managers[0] + " set"
}
