// Package handoff lets a value of the public API carry its internal counterpart
// from one public package to another, out of its users' reach.
//
// A public struct embeds Box under an unexported alias. Box has no exported
// field or method, so it adds nothing to the API, while the functions here
// reach it through the methods that embedding promotes.
package handoff

// Box holds a value, or nothing.
type Box[T any] struct{ value *T }

func (b Box[T]) get() *T       { return b.value }
func (b *Box[T]) set(value *T) { b.value = value }

// Put stores value in the Box that holder embeds.
func Put[T any](holder interface{ set(*T) }, value *T) { holder.set(value) }

// Get returns what was put in the Box that holder embeds, or nil.
func Get[T any](holder interface{ get() *T }) *T { return holder.get() }
