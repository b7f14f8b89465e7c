package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

// fillFromArgoCD fills what flags left empty from the variables that Argo CD gives
// a plugin. The image has no shell that could turn them into flags.
func fillFromArgoCD(opts *render.Options, tree *source.Tree) {
	opts.ArgoCD = true
	opts.Chart.KubeVersion = cmp.Or(opts.Chart.KubeVersion, os.Getenv("KUBE_VERSION"))
	if versions := os.Getenv("KUBE_API_VERSIONS"); versions != "" {
		opts.Chart.APIVersions = append(opts.Chart.APIVersions, strings.Split(versions, ",")...)
	}
	if render.HasConfig(tree) {
		return
	}
	opts.Bundle.Name = cmp.Or(opts.Bundle.Name, bundleNameOf(os.Getenv("ARGOCD_APP_NAME")))
	opts.Bundle.Namespace = cmp.Or(opts.Bundle.Namespace, os.Getenv("ARGOCD_APP_NAMESPACE"))
}

// bundleNameOf makes an Application's name fit a bundle and a chart's release.
// Outside Argo CD's own namespace, that name comes as NAMESPACE_NAME.
func bundleNameOf(app string) string {
	const longestRelease = 53
	name := strings.ReplaceAll(app[strings.LastIndex(app, "_")+1:], ".", "-")
	return strings.TrimRight(name[:min(len(name), longestRelease)], "-")
}
