package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"

	"github.com/evenkeel-dev/evenkeel/internal/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/object"
	"github.com/evenkeel-dev/evenkeel/internal/order"
	"github.com/evenkeel-dev/evenkeel/internal/owner"
)

// guarded reports whether deleting an object takes data with it.
func guarded(id object.ID) bool {
	return id.Is(object.Namespace) || id.Is(object.CRD) || id.Is(object.Claim) || id.Is(object.Volume)
}

// guard returns why an object that has left git must stay, or "".
func (p *pass) guard(ctx context.Context, s *Step) (string, error) {
	if s.Live.Annotations[object.PausedAnnotation] == "true" {
		return "it is paused by " + object.PausedAnnotation, nil
	}
	if mark := owner.KeepMark(s.Live); mark != "" {
		return "it is marked " + mark, nil
	}
	if s.ID == object.NewID(object.Namespace, "", p.Cluster.StateNamespace) {
		return "it is evenkeel's own namespace", nil
	}
	if user, err := p.stillUsedBy(ctx, s.ID); user != "" || err != nil {
		return user, err
	}
	if s.Live.Annotations[object.PruneAnnotation] == "true" {
		return "", nil
	}
	const wayOut = `. To prune it, annotate it with ` + object.PruneAnnotation + `: "true"`
	if guarded(s.ID) {
		return "deleting it would delete " + p.contents(ctx, s.ID) + wayOut, nil
	}
	if own, err := p.ownAccess(ctx, s.ID); !own || err != nil {
		return "", err
	}
	return "evenkeel's own access depends on it" + wayOut, nil
}

// stillUsedBy returns what would be deleted with an object, or broken by its
// deletion, although it is staying. No mark overrides this.
func (p *pass) stillUsedBy(ctx context.Context, id object.ID) (string, error) {
	if id.Is(object.Namespace) || id.Is(object.CRD) {
		var inside []object.ID
		for wanted := range p.Siblings.claims {
			if id.Is(object.Namespace) && wanted.Namespace == id.Name && !object.ClusterScoped(wanted.GroupKind()) ||
				id.Is(object.CRD) && p.definedBy(ctx, wanted.GroupKind()) == id.Name {
				inside = append(inside, wanted)
			}
		}
		if len(inside) > 0 {
			return fmt.Sprintf("deleting it would delete %s, including %s, which is still in git", p.contents(ctx, id), slices.MinFunc(inside, object.Compare)), nil
		}
	}
	if !id.Is(object.ConfigMap) && !id.Is(object.Secret) {
		return "", nil
	}
	// A workload that we leave alone still runs on the inputs of an earlier revision.
	for _, s := range p.leftAlone() {
		u, err := p.View.Get(ctx, s.ID)
		if err != nil {
			return "", err
		}
		path, _ := object.PodTemplatePath(s.ID.GroupKind())
		if u != nil && slices.Contains(order.PodInputs(s.ID.Namespace, object.MapAt(u.Object, append(path, "spec")...)), id) {
			return s.ID.String() + " is left alone, and still uses it", nil
		}
	}
	return "", nil
}

func (p *pass) leftAlone() []*Step {
	if p.skipped == nil {
		p.skipped = []*Step{}
		for _, s := range p.plan.Steps {
			if _, runsPods := object.PodTemplatePath(s.ID.GroupKind()); runsPods && s.Action == Skip {
				p.skipped = append(p.skipped, s)
			}
		}
	}
	return p.skipped
}

// definedBy returns the name of the CRD behind a kind, or "".
func (p *pass) definedBy(ctx context.Context, kind schema.GroupKind) string {
	if object.Builtin(kind.Group) {
		return ""
	}
	r, _ := p.Cluster.Resource(ctx, kind, "") // A kind that is not served has no objects to lose.
	return r.GroupResource().String()
}

// contents says what would go with an object of a guarded kind.
func (p *pass) contents(ctx context.Context, id object.ID) string {
	switch {
	case id.Is(object.Namespace):
		return "everything in it"
	case !id.Is(object.CRD):
		return "the data on its volume"
	}
	text, _ := remember(p.Planner, objectCount(id.Name), func() (string, error) {
		resources, _ := p.Cluster.Resources(ctx) // Without them, the objects go uncounted.
		for _, r := range resources {
			if r.GroupResource().String() != id.Name {
				continue
			}
			if list, err := p.Cluster.Metadata.Resource(r.GroupVersionResource).List(ctx, metav1.ListOptions{Limit: 1}); err == nil {
				count := int64(len(list.Items))
				if list.RemainingItemCount != nil {
					count += *list.RemainingItemCount
				}
				return fmt.Sprintf("every %s (%d now)", r.Kind, count), nil
			}
		}
		return "every object of its kind", nil
	})
	return text
}

// ownAccess reports whether an object is evenkeel's ServiceAccount, a binding
// that names evenkeel, or the role of such a binding.
func (p *pass) ownAccess(ctx context.Context, id object.ID) (bool, error) {
	if !id.IsRBAC() && !id.Is(object.ServiceAccount) {
		return false, nil
	}
	names, err := remember(p.Planner, ownIdentity{}, func() ([]string, error) { return whoAmI(ctx, p.Cluster) })
	if err != nil || !id.IsRBAC() {
		return slices.Contains(names, accountUser(id.Namespace, id.Name)), err
	}
	for _, kind := range []schema.GroupKind{object.RoleBinding, object.ClusterRoleBinding} {
		bindings, err := p.View.List(ctx, kind, id.Namespace)
		if err != nil && !apierrors.IsForbidden(err) {
			return false, err
		}
		if slices.ContainsFunc(bindings, func(b *unstructured.Unstructured) bool {
			return binds(b, names) && (object.IDOf(b) == id || grants(b, id))
		}) {
			return true, nil
		}
	}
	return false, nil
}

func accountUser(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

func binds(binding *unstructured.Unstructured, names []string) bool {
	return slices.ContainsFunc(object.MapsAt(binding.Object, "subjects"), func(subject object.Map) bool {
		name := object.StringAt(subject, "name")
		if subject["kind"] == "ServiceAccount" {
			namespace := object.StringAt(subject, "namespace")
			if namespace == "" {
				namespace = binding.GetNamespace()
			}
			name = accountUser(namespace, name)
		}
		return slices.Contains(names, name)
	})
}

func grants(binding *unstructured.Unstructured, role object.ID) bool {
	ref := object.MapAt(binding.Object, "roleRef")
	return ref["kind"] == role.Kind && ref["name"] == role.Name && (role.Namespace == "" || role.Namespace == binding.GetNamespace())
}

// whoAmI returns the users and groups that evenkeel acts as, without the groups that take in everyone.
func whoAmI(ctx context.Context, c *cluster.Cluster) ([]string, error) {
	var names []string
	for _, conn := range slices.Compact([]*cluster.Cluster{c, c.State}) {
		client, err := authenticationclient.NewForConfigAndClient(conn.Config, conn.HTTP)
		if err != nil {
			return nil, err
		}
		review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if cluster.Transient(err) {
			return nil, fmt.Errorf("asking the cluster who evenkeel is: %w", err)
		}
		if err == nil {
			names = append(append(names, review.Status.UserInfo.Username), slices.DeleteFunc(review.Status.UserInfo.Groups, func(group string) bool {
				return strings.HasPrefix(group, "system:")
			})...)
		}
	}
	return names, nil
}
