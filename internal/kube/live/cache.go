// Package live is the planner's picture of the cluster: lists that are read
// once, then kept fresh by watches, so that planning again costs no request.
//
// A feed is one such list with its watch. A Cache holds the feeds of one identity,
// and each bundle reads them through its own View, which subscribes the bundle to
// whatever its last pass read.
//
// Unlike an informer, a feed lists in the caller's request and returns the error,
// watches only once there is something to wait for, and takes in our own writes at
// once, so that the next pass never sees the state from before them.
package live

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Cache holds the feeds of one identity. Bundles share it, each through a View.
type Cache struct {
	cluster *cluster.Cluster
	// life bounds the watches, which outlive any one pass.
	life context.Context

	// mu guards what follows, and the state of every feed. Take it after View.mu.
	mu sync.Mutex
	// selector picks the objects of the bundles that share the cache.
	selector string
	censuses map[cluster.Resource]*census
	feeds    map[feedKey]*feed
	watching bool
	// redefined is when a CRD or APIService of each API group last changed.
	redefined map[string]time.Time
	// discovered is when discovery was last read for a missing kind, or zero if that reading no longer counts.
	discovered time.Time
}

// NewCache returns a cache of the objects of some bundles, or of all if none is named.
// Its watches end with life.
func NewCache(life context.Context, c *cluster.Cluster, bundles ...string) *Cache {
	return &Cache{
		cluster: c, selector: selectorOf(bundles), life: life,
		feeds: map[feedKey]*feed{}, censuses: map[cluster.Resource]*census{}, redefined: map[string]time.Time{}, discovered: time.Now(),
	}
}

// longestSelector keeps a request's line within the 8 KiB that proxies commonly allow.
const longestSelector = 6000

func selectorOf(bundles []string) string {
	names := strings.Join(slices.Sorted(slices.Values(bundles)), ",")
	switch {
	case names == "" || len(url.QueryEscape(names)) > longestSelector:
		return object.BundleLabel
	case len(bundles) == 1:
		return object.BundleLabel + "=" + names
	}
	return object.BundleLabel + " in (" + names + ")"
}

// Narrow changes the bundles that the cache is of. Their objects are then listed again.
func (c *Cache) Narrow(bundles ...string) {
	selector := selectorOf(bundles)
	c.mu.Lock()
	defer c.mu.Unlock()
	if selector == c.selector {
		return
	}
	c.selector = selector
	for _, f := range c.feeds {
		if f.ours {
			f.drop()
		}
	}
}

// Watch starts a watch on every feed, present and future. It is put off until
// something must be waited for, since a sync that waits for nothing needs none.
func (c *Cache) Watch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.watching {
		c.watching = true
		for _, f := range c.feeds {
			f.startWatch()
		}
	}
}

// Sweep drops the feeds that no View uses any more. It also drops those that we
// were forbidden to list, so that a right granted in the meantime is noticed.
func (c *Cache) Sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.feeds {
		if len(f.views) == 0 || f.forbidden != nil {
			f.drop()
		}
	}
}

// Reset drops every feed, for when the cluster may not be the one that they describe.
func (c *Cache) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.censuses)
	for _, f := range c.feeds {
		f.drop()
	}
}

// feed returns the feed for key, with v subscribed to it.
func (c *Cache) feed(key feedKey, v *View) *feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, ok := c.feeds[key]
	if !ok {
		f = &feed{feedKey: key, cache: c, selector: c.selector, views: map[*View]bool{}}
		c.feeds[key] = f
	}
	f.views[v] = true
	return f
}
