// Package live is the planner's picture of the cluster: lists that are read
// once, then kept fresh by watches, so that planning again costs no request.
package live

import (
	"context"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Cache holds the feeds of one identity. Bundles share it, each through a View.
type Cache struct {
	cluster *cluster.Cluster
	// selector picks the objects of the bundles that share the cache.
	selector string
	// life bounds the watches, which outlive any one pass.
	life context.Context

	mu       sync.Mutex
	feeds    map[feedKey]*feed
	watching bool
	// stirred is when each API group's definition last changed, and discovered
	// is when discovery was last read.
	stirred    map[string]time.Time
	discovered time.Time
}

// NewCache returns a cache of the objects of one bundle, or of all for "".
// Its watches end with life.
func NewCache(life context.Context, c *cluster.Cluster, bundle string) *Cache {
	selector := object.BundleLabel
	if bundle != "" {
		selector += "=" + bundle
	}
	return &Cache{
		cluster: c, selector: selector, life: life,
		feeds: map[feedKey]*feed{}, stirred: map[string]time.Time{}, discovered: time.Now(),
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
			f.start()
		}
	}
}

// Sweep drops the feeds that no View uses any more, and forgets refusals, since
// rights may have been granted since.
func (c *Cache) Sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.feeds {
		if len(f.views) == 0 || f.forbidden != nil {
			f.drop()
		}
	}
}

// feed returns the feed for key, with v subscribed to it.
func (c *Cache) feed(key feedKey, v *View) *feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, ok := c.feeds[key]
	if !ok {
		f = &feed{feedKey: key, cache: c, views: map[*View]bool{}}
		c.feeds[key] = f
	}
	f.views[v] = true
	return f
}

// stir notes a change to a CRD or APIService, both of which are named NAME.GROUP.
// The caller holds mu.
func (c *Cache) stir(r cluster.Resource, meta *metav1.ObjectMeta) {
	if kind := r.GroupKind(); kind == object.CRD || kind == object.APIService {
		_, group, _ := strings.Cut(meta.Name, ".")
		c.stirred[group] = time.Now()
	}
}
