package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
)

// concurrency is how many objects are looked for at once.
const concurrency = 16

// part is one of a chart's objects, as the cluster has it.
type part struct {
	id object.ID
	// live is nil if the object is absent, is being deleted or may not be read.
	live *metav1.ObjectMeta
}

// find looks for objects, whose namespace it drops if their kind has none.
func (r Reader) find(ctx context.Context, ids []object.ID) ([]part, error) {
	parts := make([]part, len(ids))
	var g errgroup.Group
	g.SetLimit(concurrency)
	for i, id := range ids {
		g.Go(func() (err error) {
			parts[i], err = retried(ctx, func(ctx context.Context) (part, error) { return r.findOne(ctx, id) })
			return err
		})
	}
	return parts, g.Wait()
}

func (r Reader) findOne(ctx context.Context, id object.ID) (part, error) {
	resource, err := r.Cluster.Resource(ctx, id.GroupKind(), "")
	// The chart may be what mends an API that is down.
	if errors.Is(err, cluster.ErrNotServed) || errors.Is(err, cluster.ErrUnreadable) {
		return part{id: id}, nil
	}
	if err != nil {
		return part{}, err
	}
	if !resource.Namespaced {
		id.Namespace = ""
	}
	got, err := r.Cluster.Metadata.Resource(resource.GroupVersionResource).Namespace(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	switch {
	case err == nil && got.DeletionTimestamp == nil:
		return part{id, &got.ObjectMeta}, nil
	case err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		return part{id: id}, nil
	case !object.Builtin(id.Group) && apierrors.IsInternalError(err):
		return part{id: id}, nil // Or a conversion webhook.
	}
	// The name is left out: it may have been made from a looked-up secret.
	return part{}, fmt.Errorf("looking for the release's objects of kind %s: %w", id.Kind, err)
}

// isLive reports whether a release has been installed, by whatever tool, judging
// by its ordinary objects. It is not enough that one of them exists: releases
// share some, people make some beforehand, and an uninstall leaves some behind.
func isLive(parts []part, release types.NamespacedName, bundle string) bool {
	if slices.ContainsFunc(parts, func(p part) bool { return p.proves(release, bundle) }) {
		return true
	}
	telling := slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return p.id.Namespace == "" || p.outlastsRelease() })
	if len(telling) == 0 {
		telling = slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return widelyShared(p.id) })
	}
	var live, deployed int
	for _, p := range telling {
		if p.live == nil {
			continue
		}
		live++
		if owner.Other(p.id, p.live, bundle).Name != "" {
			deployed++
		}
	}
	return 2*live > len(telling) || deployed > 0 && 2*deployed >= len(telling)
}

// proves reports whether this object alone shows that the release is installed.
func (p part) proves(release types.NamespacedName, bundle string) bool {
	switch {
	case p.live == nil || p.id.Is(object.Namespace):
		return false
	case owner.Applied(p.live, bundle) && !p.id.Is(object.CRD):
		return true
	case p.outlastsRelease():
		return false
	}
	_, runsPods := object.PodTemplatePath(p.id.GroupKind())
	return runsPods || helmReleaseOf(p.live) == release
}

// outlastsRelease reports whether the object may be what an uninstall has left.
func (p part) outlastsRelease() bool {
	return p.id.Is(object.Claim) || p.id.Is(object.Volume) || p.live != nil && owner.KeepMark(p.live) != ""
}

func widelyShared(id object.ID) bool { return id.Is(object.CRD) || id.Is(object.Namespace) }

func helmReleaseOf(meta *metav1.ObjectMeta) types.NamespacedName {
	return types.NamespacedName{Namespace: meta.Annotations["meta.helm.sh/release-namespace"], Name: meta.Annotations["meta.helm.sh/release-name"]}
}

// formerBundle returns the other bundle that has applied most of the parts, or "".
// One that was deleted with --orphan still has its field manager on them.
func formerBundle(parts []part, bundle string) string {
	counts := map[string]int{}
	most := ""
	for _, p := range parts {
		if p.live == nil || p.id.Namespace == "" {
			continue
		}
		name, ok := strings.CutPrefix(owner.Predecessor(p.live, bundle), object.ManagerPrefix)
		if !ok || name == bundle {
			continue
		}
		counts[name]++
		if counts[name] > counts[most] {
			most = name
		}
	}
	return most
}
