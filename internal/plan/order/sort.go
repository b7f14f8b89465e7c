package order

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// sort fills Sorted. Inside a cycle, the edges that we only inferred are dropped,
// weakest first; a cycle that is left then is the author's, and an error.
func (g *Graph) sort() error {
	parts := g.components()
	for _, weak := range []func(Bond) bool{func(b Bond) bool { return b == Follows }, Bond.soft} {
		if len(parts) == len(g.Edges) {
			break
		}
		partOf := make([]int, len(g.Edges))
		for p, part := range parts {
			for _, i := range part {
				partOf[i] = p
			}
		}
		for i := range g.Edges {
			g.Edges[i] = slices.DeleteFunc(g.Edges[i], func(e Edge) bool { return weak(e.Bond) && partOf[e.To] == partOf[i] })
		}
		parts = g.components()
	}
	var errs []error
	for _, part := range parts {
		if len(part) > 1 {
			errs = append(errs, g.cycleError(part))
		}
		g.Sorted = append(g.Sorted, part...)
	}
	return errors.Join(errs...)
}

// components returns the strongly connected components, each after those that
// it has edges to (Tarjan's algorithm).
func (g *Graph) components() [][]int {
	const placed = -1
	var parts [][]int
	var stack []int
	depth := make([]int, len(g.Edges)) // height on the stack; 0 if not yet seen
	var visit func(int) int
	visit = func(i int) int {
		stack = append(stack, i)
		depth[i] = len(stack)
		low := depth[i]
		for _, e := range g.Edges[i] {
			switch depth[e.To] {
			case 0:
				low = min(low, visit(e.To))
			case placed:
			default:
				low = min(low, depth[e.To])
			}
		}
		if low == depth[i] {
			part := slices.Clone(stack[low-1:])
			parts = append(parts, part)
			stack = stack[:low-1]
			for _, j := range part {
				depth[j] = placed
			}
		}
		return low
	}
	for i := range g.Edges {
		if depth[i] == 0 {
			visit(i)
		}
	}
	return parts
}

// cycleError names one cycle within a component.
func (g *Graph) cycleError(part []int) error {
	inside := map[int]bool{}
	for _, i := range part {
		inside[i] = true
	}
	var path []int
	i := slices.Min(part)
	for !slices.Contains(path, i) {
		path = append(path, i)
		i = g.Edges[i][slices.IndexFunc(g.Edges[i], func(e Edge) bool { return inside[e.To] })].To
	}
	var names []string
	for _, j := range append(path[slices.Index(path, i):], i) {
		if j < len(g.IDs) {
			names = append(names, fmt.Sprintf("%s (%s)", g.IDs[j], g.objects[j].Origin))
		} else {
			names = append(names, "an earlier sync wave")
		}
	}
	return problem.Hint(fmt.Errorf("these wait for each other in a cycle: %s", strings.Join(names, " -> ")),
		"change one of their %s or %s annotations", dependsOnAnnotation, waveAnnotation)
}
