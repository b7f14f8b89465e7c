// Package order works out what each object of a bundle needs before it is written.
package order

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// Bond is the type of an edge: why one object comes after another, and so whether
// the edge may be dropped to break a cycle.
type Bond int

const (
	// Requires means that the object cannot work until the other is written.
	Requires Bond = iota
	// Uses is Requires, but is dropped if it would close a cycle.
	Uses
	// Follows only orders two writes that can both happen now, and is dropped like Uses.
	Follows
	// Calls means that the other is the backend of a webhook that covers the object, and
	// should be ready. It is dropped like Uses.
	Calls
	// Protects means that the other must be ready, or this webhook would lock out its pods.
	Protects
	// Declared means that a sync wave or depends-on annotation wants the other ready.
	Declared
)

// soft reports whether an edge is dropped if it is part of a cycle.
func (b Bond) soft() bool { return b == Uses || b == Follows || b == Calls }

// Edge leads from a node to one that it comes after.
type Edge struct {
	To   int
	Bond Bond
}

// Graph has one node for each object, by index. Nodes past those stand for the
// end of a sync wave, which keeps the number of edges linear.
type Graph struct {
	IDs   []object.ID
	Edges [][]Edge
	// Outside is what each object needs from beyond the bundle.
	Outside [][]task.Need
	// Sorted lists all nodes, each after those that it has edges to.
	Sorted []int
	// Rank orders pruning: an object ranks above what it needs.
	Rank []int

	objects []bundle.Object
	index   map[object.ID]int
	byKind  map[schema.GroupKind][]int
	// bindings maps a ServiceAccount to the bindings that name it.
	bindings map[object.ID][]int
	// plurals has the resource of each kind that the bundle defines.
	plurals map[schema.GroupKind]string
	// closed has the fail-closed webhooks, by the node of their webhook configuration.
	closed map[int][]ClosedWebhook
	// readers remembers the answers of Readers.
	readers map[schema.GroupKind][]int
}

// Build makes the graph of a bundle whose objects have their final namespaces.
// namespaceLabels gives the labels of a namespace that is not in the bundle.
func Build(objects []bundle.Object, namespaceLabels func(name string) map[string]string) (*Graph, error) {
	g := newGraph(objects)
	g.addReferences()
	g.addWebhooks(namespaceLabels)
	if err := g.addDeclared(); err != nil {
		return nil, err
	}
	if err := g.sort(); err != nil {
		return nil, err
	}
	g.dropDeclared()
	g.rank()
	return g, nil
}

// newGraph returns the nodes, with no edges.
func newGraph(objects []bundle.Object) *Graph {
	n := len(objects)
	g := &Graph{
		IDs: make([]object.ID, n), Edges: make([][]Edge, n), Outside: make([][]task.Need, n),
		objects: objects, index: make(map[object.ID]int, n), byKind: map[schema.GroupKind][]int{},
		plurals: map[schema.GroupKind]string{}, closed: map[int][]ClosedWebhook{}, readers: map[schema.GroupKind][]int{},
	}
	for i, o := range objects {
		id := o.ID()
		g.IDs[i] = id
		g.index[id] = i
		g.byKind[id.GroupKind()] = append(g.byKind[id.GroupKind()], i)
	}
	return g
}

// Index returns an object's node.
func (g *Graph) Index(id object.ID) (int, bool) {
	i, ok := g.index[id]
	return i, ok
}

// Prerequisites returns the nodes that any of the given ones waits for, directly or not.
func (g *Graph) Prerequisites(nodes ...int) map[int]bool {
	found := map[int]bool{}
	var visit func(int)
	visit = func(i int) {
		for _, e := range g.Edges[i] {
			if e.Bond != Follows && !found[e.To] {
				found[e.To] = true
				visit(e.To)
			}
		}
	}
	for _, i := range nodes {
		visit(i)
	}
	return found
}

// link puts from after to, once. The end of a sync wave may have thousands of edges
// and gets none twice, so it is spared the search.
func (g *Graph) link(from, to int, bond Bond) {
	if e := (Edge{to, bond}); from != to && (from >= len(g.IDs) || !slices.Contains(g.Edges[from], e)) {
		g.Edges[from] = append(g.Edges[from], e)
	}
}

// linkID links to an object if it is in the bundle, and reports whether it is.
func (g *Graph) linkID(from int, to object.ID, bond Bond) bool {
	i, ok := g.index[to]
	if ok {
		g.link(from, i, bond)
	}
	return ok
}

// need links to an object of the bundle, or else records it as needed from outside.
func (g *Graph) need(from int, n task.Need) {
	bond := Requires
	if n.State == task.Ready {
		bond = Declared
	}
	if !g.linkID(from, n.Object, bond) {
		g.Outside[from] = append(g.Outside[from], n)
	}
}

// Ranks from which each sort of object starts, so that custom resources are
// pruned while their operator runs, and it while its rights and CRDs exist,
// even where no reference says so. They are stored in inventories.
const (
	rankCRD      = 100
	rankOther    = 200
	rankWorkload = 300
	rankWebhook  = 400
	rankCustom   = 500
)

func (g *Graph) rank() {
	g.Rank = make([]int, len(g.Edges))
	for _, i := range g.Sorted {
		if i < len(g.IDs) {
			g.Rank[i] = baseRank(g.IDs[i])
		}
		for _, e := range g.Edges[i] {
			g.Rank[i] = max(g.Rank[i], g.Rank[e.To]+1)
		}
	}
}

func baseRank(id object.ID) int {
	_, runsPods := object.PodTemplatePath(id.GroupKind())
	switch {
	case id.Is(object.Namespace):
		return 0
	case id.Is(object.CRD):
		return rankCRD
	case runsPods:
		return rankWorkload
	case id.IsWebhooks() || id.Is(object.APIService):
		return rankWebhook
	case !object.Builtin(id.Group):
		return rankCustom
	}
	return rankOther
}
