package render

import (
	"fmt"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
)

// omit moves an object that is not for applying to the bundle's Omitted, and
// reports whether it is one.
func omit(b *bundle.Bundle, o bundle.Object, policy policy) bool {
	var why string
	switch h := bundle.HookOf(o, b.Spec.Format == config.Helm); {
	case o.IsLocalConfig():
		why = "it is marked " + bundle.LocalConfigAnnotation
	// A chart's own hooks stay, since its render is that of helm template.
	case h.Omitted() && h.Dialect != bundle.Helm && (b.Unit != nil || !policy.passesHooks()):
		why = h.Omission()
		b.Warnings = append(b.Warnings, fmt.Sprintf("%s: %s is left out: %s", o.Origin, o.ID(), why))
	default:
		return false
	}
	b.Omitted = append(b.Omitted, bundle.Omitted{Object: o, Why: why})
	return true
}

// nameHook gives a hook that has only a generateName its final name. Several may
// have the same one, so counts has how many of each the bundle has had so far.
func nameHook(o bundle.Object, counts map[string]int) bundle.Object {
	if !o.NamedByPrefix() {
		return o
	}
	key := o.ID().String()
	counts[key]++
	if n := counts[key]; n > 1 {
		return o.Named(fmt.Sprintf("%s-%d", o.GetName(), n))
	}
	return o.Named(o.GetName())
}
