// Package generated makes a chart's random, key, certificate, salt and clock
// functions return the same values at every render.
//
// A value belongs to the fields that it ends up in, not to its position in a
// template, so that calls can be added, moved and renamed around it. The chart
// is first rendered with placeholders, changing one call at a time, to learn
// where each call lands (Places). A Store then matches calls to the values that
// it holds for those places, and answers the real render.
package generated

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

const maxCalls = 1000

// Call is one call of a generating function during a render.
type Call struct {
	// File is the template being rendered. Func is the function's name, with
	// those arguments that make it a different value altogether.
	File string `json:"file"`
	Func string `json:"func"`
	// N counts the earlier calls of Func in File. A file that is included for a
	// checksum counts from 0 again, and so sees the values that it renders.
	N int `json:"n"`
	// Variant tells apart inclusions of File that pass different arguments.
	Variant int `json:"variant,omitempty"`
}

// value is what a call returns. Only a certificate has a Key.
type value struct {
	Text string `json:"text"`
	Key  string `json:"key,omitempty"`
}

// recipe says how to answer a call.
type recipe struct {
	// inputs is a digest of the arguments that the value is computed from.
	inputs string
	// placeholder stands in for the value, and other is a different stand-in.
	placeholder, other value
	// make returns a new value. It may keep the key of old.
	make func(old value) (value, error)
	// days is a certificate's lifetime.
	days int
}

// Session answers the calls of one render.
type Session struct {
	// Calls are the distinct calls so far, in order.
	Calls []Call

	store    *Store // nil for placeholders
	changed  Call
	files    []frame
	variants map[Call][]string
}

type frame struct {
	file   string
	counts map[string]int
}

// Placeholders returns a Session that answers with fixed stand-ins. The call
// changed, which may be the zero Call, gets a different one.
func Placeholders(changed Call) *Session {
	return &Session{changed: changed, variants: map[Call][]string{}}
}

// Enter notes that a template file starts to render.
func (s *Session) Enter(file string) { s.files = append(s.files, frame{file, map[string]int{}}) }

// Leave notes that the last file entered is done.
func (s *Session) Leave() { s.files = s.files[:max(len(s.files)-1, 0)] }

func (s *Session) answer(function string, r recipe) (value, error) {
	if len(s.files) == 0 {
		s.Enter("")
	}
	top := s.files[len(s.files)-1]
	call := Call{File: top.file, Func: function, N: top.counts[function]}
	top.counts[function]++

	seen := s.variants[call]
	variant := slices.Index(seen, r.inputs)
	if variant < 0 {
		variant = len(seen)
		s.variants[call] = append(seen, r.inputs)
	}
	call.Variant = variant
	if variant == len(seen) {
		s.Calls = append(s.Calls, call)
	}
	switch {
	case len(s.Calls) > maxCalls:
		return value{}, fmt.Errorf("the chart generates more than %d values", maxCalls)
	case s.store != nil:
		return s.store.answer(call, r)
	case call == s.changed:
		return r.other, nil
	}
	return r.placeholder, nil
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return hex.EncodeToString(sum[:8])
}
