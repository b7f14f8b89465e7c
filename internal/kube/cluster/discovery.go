package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

var (
	// ErrNotServed means that discovery was read, and lacks the kind or version.
	ErrNotServed = errors.New("not served by the cluster")
	// ErrUnreadable means that the group's discovery failed, so nothing is known.
	ErrUnreadable = errors.New("its API group cannot be read")
)

// Resource is one served version of a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// GroupKind returns the kind that the resource serves.
func (r Resource) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

// discoveryCache holds the served kinds. They are read at the first look-up, and
// again only after Rediscover.
type discoveryCache struct {
	client *discovery.DiscoveryClient

	mu         sync.Mutex
	versions   map[schema.GroupKind][]Resource // preferred first; nil until read
	unreadable map[schema.GroupVersion]error
}

// Resource finds a kind at a version, or at its preferred version for "".
func (c *Cluster) Resource(ctx context.Context, kind schema.GroupKind, version string) (Resource, error) {
	k := c.kinds
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.read(ctx); err != nil {
		return Resource{}, err
	}
	for _, r := range k.versions[kind] {
		if version == "" || r.Version == version {
			return r, nil
		}
	}
	name := kind.String()
	if version != "" {
		name += " at " + version
	}
	for gv, err := range k.unreadable {
		if gv.Group == kind.Group && (version == "" || gv.Version == version) {
			return Resource{}, fmt.Errorf("kind %s: %w: %s", name, ErrUnreadable, err.Error())
		}
	}
	return Resource{}, fmt.Errorf("kind %s is %w", name, ErrNotServed)
}

// Resources returns every served version of every kind, in no fixed order.
func (c *Cluster) Resources(ctx context.Context) ([]Resource, error) {
	k := c.kinds
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.read(ctx); err != nil {
		return nil, err
	}
	var all []Resource
	for _, versions := range k.versions {
		all = append(all, versions...)
	}
	return all, nil
}

// Unreadable returns the versions whose discovery failed when it was last read.
func (c *Cluster) Unreadable() []schema.GroupVersion {
	c.kinds.mu.Lock()
	defer c.kinds.mu.Unlock()
	return slices.Collect(maps.Keys(c.kinds.unreadable))
}

// Serves reports whether the cluster serves a kind at any version.
func (c *Cluster) Serves(ctx context.Context, kind schema.GroupKind) (bool, error) {
	_, err := c.Resource(ctx, kind, "")
	if errors.Is(err, ErrNotServed) {
		return false, nil
	}
	return err == nil, err
}

// Rediscover has the next look-up read discovery again.
func (c *Cluster) Rediscover() {
	c.kinds.mu.Lock()
	defer c.kinds.mu.Unlock()
	c.kinds.versions = nil
}

// read fills the cache if it is empty. The caller holds mu.
func (k *discoveryCache) read(ctx context.Context) error {
	if k.versions != nil {
		return nil
	}
	groups, lists, err := k.client.ServerGroupsAndResourcesWithContext(ctx)
	unreadable, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return fmt.Errorf("reading the cluster's API discovery: %w", err)
	}
	preferred := map[string]string{}
	for _, g := range groups {
		preferred[g.Name] = g.PreferredVersion.Version
	}
	k.versions = map[schema.GroupKind][]Resource{}
	k.unreadable = unreadable
	for _, list := range lists {
		gv, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			continue
		}
		for _, api := range list.APIResources {
			if strings.Contains(api.Name, "/") {
				continue // A subresource.
			}
			r := Resource{gv.WithResource(api.Name), api.Kind, api.Namespaced}
			known := k.versions[r.GroupKind()]
			at := len(known)
			if gv.Version == preferred[gv.Group] {
				at = 0
			}
			k.versions[r.GroupKind()] = slices.Insert(known, at, r)
		}
	}
	return nil
}
