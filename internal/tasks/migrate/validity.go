package migrate

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-dev/evenkeel/internal/kube/validate"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// suspect is an object whose rewrite is tried in a dry run.
type suspect struct {
	// rejected are the fields for which the server is expected to refuse it.
	rejected []string
	// forgiven says that the schema will let it be once its new defaults are stored.
	forgiven bool
}

// validate finds what the new schema has against an object, and whether the server
// may refuse to rewrite it. c is what the moves make of it, or nil.
func (k check) validate(ctx context.Context, stored views, c *carried, found *findings) {
	u := stored.any()
	name := nameOf(u)
	v := stored
	if c != nil {
		v = c.after(k.route, stored)
	}
	invalid, already := k.invalid(ctx, v)
	for _, field := range invalid {
		if !slices.Contains(already, field) && !inStatus(field) {
			found.invalid.add(field, name)
		}
	}
	// Rights and policies differ by namespace, and lists come in that order.
	sample := found.objects == 1 || u.GetNamespace() != found.lastNamespace
	found.lastNamespace = u.GetNamespace()
	moves := c != nil && c.pending
	if !k.rewrite || !sample && !moves && len(invalid) == 0 {
		return
	}
	s := k.foresee(ctx, stored, c)
	found.suspects[name] = s
	if len(s.rejected) > 0 {
		found.rejected.add(strings.Join(s.rejected, ", "), name)
	}
}

// invalid returns the fields of an object that the new schema rejects, and those
// that the live one does.
func (k check) invalid(ctx context.Context, v views) (invalid, already []string) {
	from := k.live.storage()
	to := k.next.storage()
	if v[to] != nil {
		from = to
	} else if k.next.hasWebhook() && !slices.Contains(k.conversions, conversion{from: from, to: to}) {
		to = from
	}
	if v[from] == nil || !k.next.has(to) {
		return nil, nil
	}
	invalid = faultsOf(k.next.schemas[to].Check(ctx, k.stored(v[from], to), nil))
	if len(invalid) == 0 || !k.live.stores(from) {
		return invalid, nil
	}
	live := k.live.schemas[from]
	return invalid, faultsOf(live.Check(ctx, storedUnder(live, v[from].Object), nil))
}

// foresee works out what the schema will make of an object's rewrite. The server
// forgives what an update leaves unchanged, but it cannot tell that of a value
// which holds a field that the schema does not declare.
func (k check) foresee(ctx context.Context, v views, c *carried) suspect {
	u := v[k.target]
	if u == nil && !k.convertsByWebhook(k.live.storage(), k.target) {
		u = v[k.live.storage()]
	}
	if u == nil {
		return suspect{}
	}
	definer := k.rewritesUnder()
	schema := definer.schemas[k.target]
	old := runtime.DeepCopyJSON(u.Object)
	schema.Prune(old)
	if c != nil && c.pending {
		return suspect{rejected: faultsOf(schema.Check(ctx, storedUnder(schema, c.content), old))}
	}
	next := storedUnder(schema, old)
	errs := schema.Check(ctx, next, old)
	if len(errs) > 0 && k.gitCorrects(ctx, u, schema, old, errs) {
		return suspect{}
	}
	s := suspect{rejected: faultsOf(errs)}
	s.forgiven = len(s.rejected) > 0 && len(schema.Check(ctx, next, runtime.DeepCopyJSON(next))) == 0
	if definer.hasStatus(k.target) && (s.forgiven || !namesOther(u.GetManagedFields(), k.keeps)) {
		s.rejected = nil // A write to its status stores it.
	}
	return s
}

// gitCorrects reports whether the schema takes an object with git's next values for the fields at fault.
func (k check) gitCorrects(ctx context.Context, u *unstructured.Unstructured, schema *validate.Schema, old object.Map, errs field.ErrorList) bool {
	corrected := corrections(k.terms.nextContent(k.live, k.target, write.Metadata(u)), fieldsOf(errs))
	if len(corrected) == 0 {
		return false
	}
	fill(corrected, old)
	return len(schema.Check(ctx, storedUnder(schema, corrected), old)) == 0
}

func fieldsOf(errs field.ErrorList) []string {
	var names []string
	for _, err := range errs {
		names = append(names, err.Field)
	}
	return names
}

var subscript = regexp.MustCompile(`\[[^]]*]`)

// faultsOf names fields and kinds of fault only: the messages quote values.
func faultsOf(errs field.ErrorList) []string {
	var faults []string
	for _, err := range errs {
		name := subscript.ReplaceAllString(err.Field, "[*]")
		if name == "" || name == "<nil>" {
			name = "the object"
		}
		if fault := name + " (" + strings.ToLower(err.Type.String()) + ")"; !slices.Contains(faults, fault) {
			faults = append(faults, fault)
		}
	}
	return faults
}
