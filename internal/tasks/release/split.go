package release

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Split takes the hooks that are run here out of a bundle's objects and returns
// the rest. It leaves all hooks in release, in the order in which they run. The
// objects, and the hooks that release already has, need their final namespaces.
func Split(objects []bundle.Object, release *bundle.Release) (ordinary []bundle.Object, warnings []string) {
	twins := release.Hooks
	release.Hooks = nil
	kept := map[object.ID]bool{}
	add := func(h bundle.Hook) (isOrdinary bool) {
		if len(h.Events) == 0 {
			return true
		}
		if h.Omitted() {
			warnings = append(warnings, fmt.Sprintf("%s is left out: %s", h.ID(), h.Omission()))
			return false
		}
		release.Hooks = append(release.Hooks, h)
		if h.Dialect != bundle.Helm {
			return h.Stays
		}
		// What an install has made stays through upgrades, but not the reverse.
		return h.Stays && (release.Revision.Upgrade || slices.ContainsFunc(h.Events, func(e string) bool { return strings.HasSuffix(e, "-"+install) }))
	}
	for _, o := range objects {
		if h := bundle.HookOf(o, !release.Plain); add(h) {
			o.OutsideWaves = h.Dialect != bundle.Helm && !slices.Contains(h.Events, bundle.Sync)
			ordinary = append(ordinary, o)
			kept[o.ID()] = true
		}
	}
	for _, h := range twins {
		// The object of that name stands in for the hook, and is never deleted for it.
		h.Stays = h.Stays || kept[h.ID()]
		add(h)
	}
	release.Hooks = slices.DeleteFunc(release.Hooks, func(h bundle.Hook) bool { return h.Stays && !kept[h.ID()] })
	slices.SortStableFunc(release.Hooks, compare)
	return ordinary, warnings
}

// Digest covers a bundle's objects and hooks, in any order, and reveals no
// looked-up or generated value.
func Digest(objects []bundle.Object, release *bundle.Release) string {
	var digests []string
	add := func(o bundle.Object) {
		var key []byte
		if o.Masked != nil {
			key = release.Values.Key
		}
		hash := hmac.New(sha256.New, key)
		_ = json.NewEncoder(hash).Encode(o.Object) // It was parsed, so it can be encoded.
		digests = append(digests, string(hash.Sum(nil)))
	}
	for _, o := range objects {
		add(o)
	}
	for _, h := range release.Hooks {
		add(h.Object)
	}
	slices.Sort(digests)
	sum := sha256.Sum256([]byte(strings.Join(digests, "")))
	return hex.EncodeToString(sum[:16])
}

// compare orders hooks by weight and name, as Helm does, except that a Job or
// Pod follows the other hooks of its weight, which it is likely to need.
func compare(a, b bundle.Hook) int {
	rank := func(h bundle.Hook) int {
		switch id := h.ID(); {
		case h.Runs():
			return 2
		case id.Is(object.RoleBinding) || id.Is(object.ClusterRoleBinding):
			return 1 // Without the right to bind, only a role that exists can be bound.
		}
		return 0
	}
	return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(rank(a), rank(b)), cmp.Compare(a.GetName(), b.GetName()))
}
