package helm

import (
	"context"
	"fmt"
	"path"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// capabilities is a template's .Capabilities.
type capabilities struct {
	KubeVersion common.KubeVersion
	APIVersions apiVersions
	HelmVersion any // Its type is internal to Helm.
}

// apiVersions lists GROUP/VERSION and GROUP/VERSION/KIND. The kind * stands for
// those of a version whose discovery cannot be read.
type apiVersions []string

// Has reports whether a version or kind is served. It fails rather than guess,
// since a wrong "no" would prune the objects that depend on the answer.
func (v apiVersions) Has(name string) (bool, error) {
	if slices.Contains(v, name) {
		return true, nil
	}
	if slices.Contains(v, path.Dir(name)+"/*") {
		return false, fmt.Errorf("%s: %w", name, cluster.ErrUnreadable)
	}
	return false, nil
}

func (r *renderer) readCapabilities(ctx context.Context) (*capabilities, error) {
	defaults := common.DefaultCapabilities
	caps := &capabilities{KubeVersion: defaults.KubeVersion, HelmVersion: defaults.HelmVersion}
	version := r.Options.KubeVersion
	if r.Cluster == nil {
		caps.APIVersions = slices.Concat(apiVersions(defaults.APIVersions), r.Options.APIVersions)
	} else if err := cluster.Retry(ctx, func() (err error) {
		version, caps.APIVersions, err = r.discover(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	slices.Sort(caps.APIVersions)
	caps.APIVersions = slices.Compact(caps.APIVersions)
	if version != "" {
		parsed, err := common.ParseKubeVersion(version)
		if err != nil {
			return nil, problem.Hint(fmt.Errorf("%q is not a Kubernetes version", version), "write it like 1.34.0")
		}
		caps.KubeVersion = *parsed
	}
	return caps, nil
}

func (r *renderer) discover(ctx context.Context) (string, apiVersions, error) {
	info, err := r.Cluster.Discovery.ServerVersionWithContext(ctx)
	if err != nil {
		return "", nil, fmt.Errorf("reading the cluster's version: %w", err)
	}
	resources, err := r.Cluster.Resources(ctx)
	if err != nil {
		return "", nil, err
	}
	var served apiVersions
	add := func(version, kind string) { served = append(served, version, version+"/"+kind) }
	for _, resource := range resources {
		add(resource.GroupVersion().String(), resource.Kind)
	}
	for _, version := range r.Cluster.Unreadable() {
		add(version.String(), "*")
	}
	// Helm installs crds/ before it renders, so the first render knows them too.
	for _, crd := range r.crds {
		for _, v := range object.MapsAt(crd.Object, "spec", "versions") {
			if v["served"] == true {
				add(object.StringAt(crd.Object, "spec", "group")+"/"+object.StringAt(v, "name"), object.StringAt(crd.Object, "spec", "names", "kind"))
			}
		}
	}
	return info.GitVersion, served, nil
}
