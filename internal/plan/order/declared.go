package order

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

const (
	dependsOnAnnotation = "config.kubernetes.io/depends-on"
	waveAnnotation      = "argocd.argoproj.io/sync-wave"
)

// addDeclared adds the edges that depends-on and sync-wave annotations ask for.
func (g *Graph) addDeclared() error {
	var errs []error
	waves := map[int][]int{}
	for i, o := range g.objects {
		wave, err := waveOf(o.Object)
		err = errors.Join(err, g.addDependsOn(i))
		if err != nil {
			errs = append(errs, fmt.Errorf("%s (%s): %w", g.IDs[i], o.Origin, err))
		}
		// Objects of any wave may need a Namespace or CRD, so that is in no wave unless it says so.
		prerequisite := g.IDs[i].Is(object.Namespace) || g.IDs[i].Is(object.CRD)
		if !o.OutsideWaves && (!prerequisite || object.Annotation(o.Object, waveAnnotation) != "") {
			waves[wave] = append(waves[wave], i)
		}
	}
	numbers := slices.Sorted(maps.Keys(waves))
	for k := 1; k < len(numbers); k++ {
		end := len(g.Edges)
		g.Edges = append(g.Edges, nil)
		if k > 1 {
			g.link(end, end-1, Declared)
		}
		g.linkAll(end, waves[numbers[k-1]], Declared)
		for _, i := range waves[numbers[k]] {
			g.link(i, end, Declared)
		}
	}
	return errors.Join(errs...)
}

func waveOf(m object.Map) (int, error) {
	text := strings.TrimSpace(object.Annotation(m, waveAnnotation))
	if text == "" {
		return 0, nil
	}
	wave, err := strconv.Atoi(text)
	if err != nil {
		return 0, problem.Hint(fmt.Errorf("%s is %q, which is no whole number", waveAnnotation, text), `write it like "-1" or "2"`)
	}
	return wave, nil
}

func (g *Graph) addDependsOn(i int) error {
	for _, ref := range strings.Split(object.Annotation(g.objects[i].Object, dependsOnAnnotation), ",") {
		var id object.ID
		switch p := strings.Split(strings.TrimSpace(ref), "/"); {
		case len(p) == 1 && p[0] == "":
			continue
		case len(p) == 3:
			id = object.ID{Group: p[0], Kind: p[1], Name: p[2]}
		case len(p) == 5 && p[1] == "namespaces":
			id = object.ID{Group: p[0], Namespace: p[2], Kind: p[3], Name: p[4]}
		}
		if id.Kind == "" || id.Name == "" {
			return problem.Hint(fmt.Errorf("%s: %q names no object", dependsOnAnnotation, ref),
				"write GROUP/namespaces/NAMESPACE/KIND/NAME or GROUP/KIND/NAME; the core group is empty")
		}
		if id == g.IDs[i] {
			return fmt.Errorf("%s names the object itself, which is a cycle", dependsOnAnnotation)
		}
		g.need(i, task.Need{Object: id, State: task.Ready})
	}
	return nil
}
