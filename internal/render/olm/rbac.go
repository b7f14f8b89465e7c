package olm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	operators "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const defaultAccount = "default"

var readVerbs = []string{"get", "list", "watch"}

func accountName(written string) string { return cmp.Or(written, defaultAccount) }

// podAccount returns the account that a deployment's pods run as.
func podAccount(d *operators.StrategyDeploymentSpec) string {
	pod := d.Spec.Template.Spec
	return accountName(cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount))
}

// roleName names a role and its binding. No part can hold a colon, so different
// parts never give one name.
func (in *install) roleName(parts ...string) string {
	return "operator:" + in.namespace + ":" + strings.Join(parts, ":")
}

// addPermissions adds the accounts that the CSV gives rights to, and the rights.
func (in *install) addPermissions() error {
	strategy := in.csv.strategy()
	local := rulesByAccount(strategy.Permissions)
	global := rulesByAccount(strategy.ClusterPermissions)
	accounts := slices.Concat(slices.Collect(maps.Keys(local)), slices.Collect(maps.Keys(global)))
	slices.Sort(accounts)
	for _, account := range slices.Compact(accounts) {
		if faults := validation.IsDNS1123Subdomain(account); len(faults) > 0 {
			return fmt.Errorf("serviceAccountName %q: %s", account, faults[0])
		}
		if id := in.local(object.ServiceAccount, account); account != defaultAccount && in.objects[id] == nil {
			if err := in.add(id, &corev1.ServiceAccount{}); err != nil {
				return err
			}
		}
		if err := in.grantAll(account, local[account], global[account]); err != nil {
			return err
		}
	}
	return nil
}

func rulesByAccount(entries []operators.StrategyDeploymentPermissions) map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, entry := range entries {
		account := accountName(entry.ServiceAccountName)
		rules[account] = append(rules[account], entry.Rules...)
	}
	return rules
}

func (in *install) grantAll(account string, local, global []rbacv1.PolicyRule) error {
	name := in.roleName(account)
	if account == defaultAccount {
		// Operators that share a namespace share this account, but no Deployment.
		var users []string
		for _, d := range in.csv.strategy().DeploymentSpecs {
			if podAccount(&d) == account {
				users = append(users, d.Name)
			}
		}
		if len(users) > 0 {
			name = in.roleName(account, slices.Min(users))
		}
	}
	if err := in.grant(account, "", name, global); err != nil {
		return err
	}
	// The install namespace always counts: leader election happens there.
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(append([]string{in.namespace}, in.targets...)))) {
		if err := in.grant(account, namespace, name, local); err != nil {
			return err
		}
	}
	if len(in.targets) > 0 || len(local) == 0 {
		return nil
	}
	seeNamespaces := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: readVerbs}
	return in.grant(account, "", name+":all-namespaces", append(slices.Clone(local), seeNamespaces))
}

// grant adds a role and its binding in a namespace, or for "" in the whole cluster.
func (in *install) grant(account, namespace, name string, rules []rbacv1.PolicyRule) error {
	if len(rules) == 0 {
		return nil
	}
	kind := object.Role
	if namespace == "" {
		kind = object.ClusterRole
	}
	role := object.NewID(kind, namespace, name)
	if err := in.add(role, &rbacv1.Role{Rules: rules}); err != nil {
		return err
	}
	return in.bind(account, name, role)
}

func (in *install) bind(account, name string, role object.ID) error {
	kind := object.RoleBinding
	if role.Namespace == "" {
		kind = object.ClusterRoleBinding
	}
	return in.add(object.NewID(kind, role.Namespace, name), &rbacv1.RoleBinding{
		RoleRef:  rbacv1.RoleRef{APIGroup: role.Group, Kind: role.Kind, Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: in.namespace, Name: account}},
	})
}

// addUserRoles lets the holders of the built-in admin, edit and view roles use
// the operator's own resources.
func (in *install) addUserRoles() error {
	owned := map[string]bool{} // Each resource, and whether a CRD defines it.
	for _, api := range in.csv.Spec.APIs.Owned {
		if plural, _, _ := strings.Cut(api.Name, "."); plural != "" {
			owned[plural+"."+api.Group] = false
		}
	}
	for _, crd := range in.csv.Spec.CRDs.Owned {
		owned[crd.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(owned)) {
		resource := schema.ParseGroupResource(name)
		if resource.Group == "" || len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("owned resource %q is not of the form PLURAL.GROUP", name)
		}
		allow := func(verbs ...string) []rbacv1.PolicyRule {
			return []rbacv1.PolicyRule{{APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, Verbs: verbs}}
		}
		view := allow(readVerbs...)
		if owned[name] {
			view = append(view, rbacv1.PolicyRule{
				APIGroups: []string{object.CRD.Group}, Resources: []string{"customresourcedefinitions"},
				ResourceNames: []string{name}, Verbs: []string{"get"},
			})
		}
		// Kubernetes folds view into edit, and edit into admin.
		for _, role := range []struct {
			into  string
			rules []rbacv1.PolicyRule
		}{{"admin", allow(rbacv1.VerbAll)}, {"edit", allow("create", "update", "patch", "delete")}, {"view", view}} {
			err := in.add(object.NewID(object.ClusterRole, "", in.roleName(name, role.into)), &rbacv1.ClusterRole{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{rbacv1.GroupName + "/aggregate-to-" + role.into: "true"}},
				Rules:      role.rules,
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
