package live

import (
	"context"
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const (
	// discoveryLag is how long discovery may take to show a new definition.
	discoveryLag = 5 * time.Second
	// minDiscoveryPause is the least time between two readings of discovery for a missing kind.
	minDiscoveryPause = 50 * time.Millisecond
)

// Resource finds a kind as cluster.Resource does. If it is not served, the
// bundle is woken once it may be.
func (v *View) Resource(ctx context.Context, kind schema.GroupKind, version string) (cluster.Resource, error) {
	c := v.cache
	r, err := c.cluster.Resource(ctx, kind, version)
	missing := errors.Is(err, cluster.ErrNotServed) || errors.Is(err, cluster.ErrUnreadable)
	if !missing || object.Builtin(kind.Group) {
		return r, err
	}
	readNow, retryIn := c.paceDiscovery(kind.Group, v.followDefinitions(ctx))
	if readNow {
		c.cluster.Rediscover()
		r, err = c.cluster.Resource(ctx, kind, version)
	}
	if err != nil && retryIn > 0 {
		v.WakeAt(time.Now().Add(retryIn))
	}
	return r, err
}

// followDefinitions has a change to any CRD or APIService wake the view. It
// reports false if either cannot be listed.
func (v *View) followDefinitions(ctx context.Context) bool {
	followed := true
	for _, kind := range []schema.GroupKind{object.CRD, object.APIService} {
		r, err := v.cache.cluster.Resource(ctx, kind, "")
		if err == nil {
			_, err = v.open(ctx, feedKey{resource: r})
		}
		followed = followed && err == nil
	}
	return followed
}

// followsDefinitions reports whether the feed is one of followDefinitions.
func (k feedKey) followsDefinitions() bool {
	return k == feedKey{resource: k.resource} && definesKinds(k.resource)
}

func definesKinds(r cluster.Resource) bool {
	return r.GroupKind() == object.CRD || r.GroupKind() == object.APIService
}

// paceDiscovery decides whether to read discovery again now for a kind that it
// lacks, and how soon to retry if the kind is still missing. retryIn is 0 if only
// a change to the group's definitions can help, and followed says that such a
// change would be seen.
//
// The pause grows with the age of the last change, not with the number of tries
// as a wait.Backoff's does: any number of bundles and objects ask, and together
// they must not read discovery more often than one would.
func (c *Cache) paceDiscovery(group string, followed bool) (readNow bool, retryIn time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	redefined := c.redefined[group]
	mayBeStale := c.discovered.Before(redefined.Add(discoveryLag))
	if followed && !mayBeStale {
		return false, 0
	}
	pause := min(max(time.Since(redefined)/4, minDiscoveryPause), pollInterval)
	if time.Since(c.discovered) < pause {
		return false, pause
	}
	c.discovered = time.Now()
	return true, pause
}

// noteRedefinition records the time if a changed object is a CRD or an APIService,
// both of which are named NAME.GROUP. The caller holds mu.
func (c *Cache) noteRedefinition(r cluster.Resource, changed *metav1.ObjectMeta) {
	if definesKinds(r) {
		_, group, _ := strings.Cut(changed.Name, ".")
		c.redefined[group] = time.Now()
	}
}

// RecentlyRedefined reports whether a group's CRDs changed so recently that an API server
// may still judge its objects by the old ones.
func (v *View) RecentlyRedefined(group string) bool {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	return time.Since(v.cache.redefined[group]) < discoveryLag/2
}
