package e2e

import (
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/diff"
	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// diffEnv is an env with a second user, who can only get and list.
type diffEnv struct {
	*env
	reader *controlplane.Identity
}

func diffEnvOn(e *env) diffEnv {
	e.T.Helper()
	return diffEnvWithRules(e, `[{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]`)
}

// diffEnvWithRules gives the reader just these rules, which must let it list ConfigMaps.
func diffEnvWithRules(e *env, rules string) diffEnv {
	e.T.Helper()
	e.Apply("admin", `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $NS-reader}
rules: `+rules+`
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $NS-reader}
roleRef: {kind: ClusterRole, name: $NS-reader}
subjects: [{kind: User, name: $NS-reader}]`)
	d := diffEnv{e, e.CP.User(e.T, e.Namespace+"-reader")}
	d.awaitRights(d.reader)
	return d
}

func (d diffEnv) awaitRights(user *controlplane.Identity) {
	d.T.Helper()
	c, err := cluster.Connect(user.Config, "")
	if err != nil {
		d.T.Fatal(err)
	}
	d.Eventually(user.Name+" may read", func() bool {
		_, err := c.List(d.T.Context(), object.ConfigMap, d.Namespace)
		return err == nil
	})
}

// as runs diff as a user, and checks that it wrote nothing at all.
func (d diffEnv) as(user *controlplane.Identity, flags ...string) *command {
	d.T.Helper()
	e := *d.env
	e.User = user
	c := e.Diff(flags...)
	if writes := c.Requests().Writes(); len(writes) > 0 {
		d.T.Fatalf("%s wrote:%v", c, writes)
	}
	return c
}

// inBothModes runs diff with every right, and then with read rights.
func (d diffEnv) inBothModes(check func(*command), flags ...string) {
	d.T.Helper()
	check(d.as(d.User, flags...))
	check(d.as(d.reader, flags...))
}

// agrees checks that diff, in both modes, names exactly the objects that the
// next sync writes, and finds nothing after it.
func (d diffEnv) agrees(flags ...string) {
	d.T.Helper()
	var plans []diff.Plan
	d.inBothModes(func(c *command) {
		var p diff.Plan
		c.JSON(&p)
		if p.Changed() {
			c.Exit(1)
		} else {
			c.Exit(0)
		}
		plans = append(plans, p)
	}, append(flags, "-o", "json")...)
	if plans[0].Mode != diff.ModeDryRun {
		d.T.Fatalf("an administrator's diff has mode %s", plans[0].Mode)
	}
	sync := d.Sync(append(flags, "--wait=false")...).Exit(0)
	written := d.objectsOf(sync.Writes())
	for _, p := range plans {
		named := map[diff.Object]bool{}
		allowed := map[diff.Object]bool{}
		for _, b := range p.Bundles {
			for _, c := range b.Changes {
				if c.Action.Writes() {
					named[c.Object] = true
				}
				for o := range written {
					// A replacement names in its note what it hands on.
					allowed[o] = allowed[o] || c.Action == diff.Replace && hasPhrase(strings.Join(c.Notes, " "), o.Kind+"/"+o.Name)
				}
			}
			for _, task := range b.Tasks {
				if task.Kind == "migration" {
					_, group, _ := strings.Cut(task.Object.Name, ".")
					allowed[diff.Object{Group: group}] = true // It counts the objects that it rewrites.
				}
				for _, o := range task.Writes {
					allowed[o] = true
				}
			}
		}
		for o := range named {
			if !written[o] {
				d.T.Errorf("the %s diff names %s, which sync did not write", p.Mode, o)
			}
		}
		for o := range written {
			if !named[o] && !allowed[o] && !allowed[diff.Object{Group: o.Group}] {
				d.T.Errorf("sync wrote %s, which the %s diff does not name", o, p.Mode)
			}
		}
	}
	if d.T.Failed() {
		d.T.FailNow()
	}
	d.inBothModes(func(c *command) { c.Exit(0) }, flags...)
}

// objectsOf returns the objects that requests changed.
func (d diffEnv) objectsOf(requests controlplane.Requests) map[diff.Object]bool {
	d.T.Helper()
	c, err := cluster.Connect(d.CP.Config, "")
	if err != nil {
		d.T.Fatal(err)
	}
	resources, err := c.Resources(d.T.Context())
	if err != nil {
		d.T.Fatal(err)
	}
	objects := map[diff.Object]bool{}
	for _, r := range requests {
		i := slices.IndexFunc(resources, func(s cluster.Resource) bool { return s.Group == r.Group && s.Resource == r.Resource })
		if i < 0 {
			d.T.Fatalf("%s: no such resource", r)
		}
		o := diff.Object{Group: r.Group, Kind: resources[i].Kind, Name: r.Name}
		if resources[i].Namespaced {
			o.Namespace = r.Namespace
		}
		if r.Code < 300 {
			objects[o] = true
		}
	}
	return objects
}

// shippedReader installs manifests/read-only, and returns its account.
func (d diffEnv) shippedReader() *controlplane.Identity {
	d.T.Helper()
	d.Apply("admin", readFile(d.T, checkout, "manifests/read-only/rbac.yaml"))
	account := d.CP.ServiceAccount(d.T, "evenkeel-diff", "evenkeel-diff")
	d.awaitRights(account)
	return account
}
