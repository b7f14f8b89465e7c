package render

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

// gathering is how long bundles that have rendered wait for the others. Most
// configs render whole within it, and are then planned with full knowledge.
const gathering = time.Second

// Progress is the rendering of a tree's bundles, side by side and in the background.
type Progress struct {
	// Sets gets all the bundles that are known, whenever there is news of some. Those
	// that are still rendering for the first time are Pending. A bundle that is as it was
	// in the last Set is the same pointer. It is closed when the context of Start ends.
	Sets <-chan Set

	loader *loader
	ctx    context.Context
	news   parallel.Signal

	mu sync.Mutex
	// nodes are the listed ones, and then the units, each after the one that defines it.
	nodes, listed []*node
	units         map[object.ID]*node
	catalog       catalog
	// undiscovered is set if a render has ended since nodes, units and catalog were worked out.
	undiscovered  bool
	discoveryTook time.Duration
	// whole is set once no bundle may be left out.
	whole bool
}

// node is one bundle, and what is going on for it.
type node struct {
	job job
	// Loaded is as it has rendered by itself.
	Loaded
	// rendering is set during a render, which stop ends.
	rendering bool
	stop      context.CancelFunc
	// renders counts the times that the bundle's lookups were replaced.
	renders int
	// looking is set while its sources are asked for news, and missed once that has failed.
	looking, missed bool

	place
}

func (n *node) name() string { return n.job.spec.Name }

// Divide is told the listed bundles before any is rendered, and returns those that need not be.
type Divide func(listed []config.Bundle) (leftOut func(name string) bool)

// Undivided is the Divide that leaves none out.
func Undivided([]config.Bundle) func(string) bool { return func(string) bool { return false } }

// Start begins to render the bundles of the tree, until ctx ends. The error is
// about the configuration.
func Start(ctx context.Context, tree *source.Tree, opts Options, divide Divide) (*Progress, error) {
	p, err := begin(ctx, tree, opts, divide)
	if err != nil {
		return nil, err
	}
	sets := make(chan Set)
	p.Sets = sets
	go p.publish(sets)
	return p, nil
}

// begin is Start without Sets.
func begin(ctx context.Context, tree *source.Tree, opts Options, divide Divide) (*Progress, error) {
	l := newLoader(tree, opts)
	specs, err := l.specs()
	if err != nil {
		return nil, err
	}
	p := &Progress{loader: l, ctx: ctx, news: parallel.NewSignal()}
	for _, spec := range specs {
		n := &node{job: l.jobOf(spec)}
		p.leaveOut(n)
		p.listed = append(p.listed, n)
	}
	p.nodes = p.listed
	// Units are found by rendering, and any bundle may have what one is made from.
	p.whole = p.expands()
	p.LeaveOut(divide(specs))
	p.announce()
	return p, nil
}

// expands reports whether the bundles may define further ones.
func (p *Progress) expands() bool {
	return slices.ContainsFunc(p.listed, func(n *node) bool { return n.job.spec.Expand })
}

// Retry renders the bundles that have failed once more, since the cause may have
// been outside the tree. They keep their errors meanwhile.
func (p *Progress) Retry() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, n := range p.nodes {
		if n.Err != nil && !n.rendering && !n.blocked && !n.LeftOut() {
			p.start(n)
		}
	}
}

// Refresh looks up, in the background, the refs, ranges and values that may have moved,
// and the fetches that have failed. A bundle for which there is news is rendered again.
func (p *Progress) Refresh() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, n := range p.nodes {
		if len(n.lookups) == 0 || n.looking {
			continue
		}
		n.looking = true
		renders := n.renders
		before := n.Loaded
		go func() {
			moved, err := lookAgain(p.ctx, before.lookups)
			p.mu.Lock()
			defer p.mu.Unlock()
			// A server that fails once is not worth a failure of the bundle.
			down := err != nil && n.missed && before.Err == nil && !n.rendering
			if (moved || down) && n.renders == renders {
				n.lookups = nil
				p.start(n)
			}
			n.looking = false
			n.missed = err != nil
		}()
	}
}

// Moved reports whether the named bundle would now be rendered from other sources than it was.
func (s Set) Moved(ctx context.Context, name string) (bool, error) {
	return lookAgain(ctx, s[slices.IndexFunc(s, func(l Loaded) bool { return l.Spec.Name == name })].lookups)
}

// start starts a render in place of the one that is under way. mu must be held.
func (p *Progress) start(n *node) {
	n.cancel()
	ctx, stop := context.WithCancel(p.ctx)
	n.rendering = true
	n.stop = stop
	n.job.catalog = p.catalog
	j := n.job
	update := func(change func()) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if ctx.Err() == nil {
			change()
			p.announce()
		}
	}
	go func() {
		defer stop()
		loaded := p.loader.load(ctx, j, func(read Loaded) {
			update(func() {
				if n.Pending() {
					n.Bundle = read.Bundle
				}
				// From here on, it takes newer sources than this render's to start another.
				n.lookups = read.lookups
				n.renders++
			})
		})
		update(func() {
			n.Loaded = loaded
			n.rendering = false
			n.renders++
			p.discoverSoon()
		})
	}()
}

// cancel ends the render that is under way, and has any look for news come to nothing.
func (n *node) cancel() {
	if n.rendering {
		n.stop()
	}
	n.rendering = false
	n.renders++
}

func (p *Progress) announce() { p.news.Send() }

func (p *Progress) busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.undiscovered || p.anyRendering()
}

func (p *Progress) anyRendering() bool {
	return slices.ContainsFunc(p.nodes, func(n *node) bool { return n.rendering })
}

// wait returns once nothing is being rendered. It is for a Progress without Sets.
func (p *Progress) wait() error {
	for p.busy() && p.ctx.Err() == nil {
		select {
		case <-p.news:
		case <-p.ctx.Done():
		}
	}
	return context.Cause(p.ctx)
}

// finished does to bundles that have rendered by themselves what takes all of them.
func (p *Progress) finished(alone Set) Set {
	set := alone.allotted()
	set.listMissingHosts(p.loader.opts.Bundle.Name)
	return set
}

func (p *Progress) publish(sets chan<- Set) {
	defer close(sets)
	var lastAlone, last Set
	for {
		p.gather()
		alone := p.snapshot()
		// What fails because the context has ended is no verdict on a bundle.
		if p.ctx.Err() != nil {
			return
		}
		if last != nil && slices.Equal(alone.Bundles(), lastAlone.Bundles()) {
			continue
		}
		set := p.finished(alone)
		earlier := map[*bundle.Bundle]Loaded{}
		for i, l := range lastAlone {
			earlier[l.Bundle] = last[i]
		}
		for i, l := range alone {
			if was, ok := earlier[l.Bundle]; ok && sameAllotment(set[i].Bundle, was.Bundle) {
				set[i] = was
			}
		}
		lastAlone = alone
		last = set
		select {
		case sets <- set:
		case <-p.ctx.Done():
		}
	}
}

// gather waits for news, and then a moment for the bundles that are still rendering.
func (p *Progress) gather() {
	var gathered <-chan time.Time
	for waiting := true; waiting; {
		select {
		case <-p.news:
			if gathered == nil {
				gathered = time.After(gathering)
			}
			waiting = p.busy()
		case <-gathered:
			waiting = false
		case <-p.ctx.Done():
			waiting = false
		}
	}
}
