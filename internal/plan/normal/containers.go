package normal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// containers removes repeats from keyed lists: a create accepts them, and an apply does not.
func (d *draft) containers(spec []string) error {
	for _, list := range []string{"initContainers", "containers"} {
		path := append(slices.Clip(spec), list)
		for i, container := range object.MapsAt(d.Map, path...) {
			at := func() string { return fmt.Sprintf("%s[name=%v].env", strings.Join(path, "."), container["name"]) }
			env, _ := container["env"].([]any)
			kept, overridden, err := uniqueEnv(env)
			if err != nil {
				return problem.Hint(fmt.Errorf("%s: %w", at(), err), "give the variable once")
			}
			for _, name := range overridden {
				d.warnings = append(d.warnings, fmt.Sprintf("sets %s more than once in %s; the last value is used", name, at()))
			}
			if len(kept) < len(env) {
				object.MapsAt(d.edit(), path...)[i]["env"] = kept
			}
			for _, name := range []string{"ports", "volumeMounts"} {
				items, _ := container[name].([]any)
				if kept := distinct(items); len(kept) < len(items) {
					object.MapsAt(d.edit(), path...)[i][name] = kept
				}
			}
		}
	}
	return nil
}

func distinct(items []any) []any {
	var kept []any
	for _, item := range items {
		if !slices.ContainsFunc(kept, func(k any) bool { return fields.Equal(k, item) }) {
			kept = append(kept, item)
		}
	}
	return kept
}

// uniqueEnv keeps one entry for each name, such that the container sees the same
// environment. overridden lists the names that had different values.
func uniqueEnv(env []any) (kept []any, overridden []string, err error) {
	text := func(entry any, field string) string {
		m, _ := entry.(object.Map)
		return strings.ReplaceAll(object.StringAt(m, field), "$$", "")
	}
	for _, entry := range env {
		name := text(entry, "name")
		earlier := slices.IndexFunc(kept, func(k any) bool { return text(k, "name") == name })
		if earlier < 0 {
			kept = append(kept, entry)
			continue
		}
		same := fields.Equal(kept[earlier], entry)
		if same && !strings.Contains(text(entry, "value"), "$(") {
			continue
		}
		kept = append(slices.Delete(kept, earlier, earlier+1), entry)
		for _, reader := range kept[earlier:] {
			if strings.Contains(text(reader, "value"), "$("+name+")") {
				return nil, nil, fmt.Errorf("%s is set twice, and %s reads the earlier value as $(%s), so neither can be dropped", name, text(reader, "name"), name)
			}
		}
		if !same && !slices.Contains(overridden, name) {
			overridden = append(overridden, name)
		}
	}
	return kept, overridden, nil
}
