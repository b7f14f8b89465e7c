package hooks

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/object"
)

var supported = []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade"}

// Split takes the hooks that are run here out of a chart's objects. It returns
// the rest, and a copy of release with Hooks and Digest filled in. The objects,
// and any hooks that release already has, must have their final namespaces.
func Split(objects []bundle.Object, release bundle.Release) (ordinary []bundle.Object, _ *bundle.Release, warnings []string) {
	twins := release.Hooks
	release.Hooks = nil
	var digests []string
	kept := map[object.ID]bool{}
	add := func(h bundle.Hook) (isOrdinary bool) {
		digests = append(digests, digest(h.Object, release.Key))
		if len(h.Events) == 0 {
			return true
		}
		if !slices.ContainsFunc(h.Events, func(e string) bool { return slices.Contains(supported, e) }) {
			warnings = append(warnings, fmt.Sprintf("%s is left out: evenkeel runs no %s hooks", h.ID(), strings.Join(h.Events, " or ")))
			return false
		}
		release.Hooks = append(release.Hooks, h)
		// What an install has made stays through upgrades, but not the reverse.
		return h.Stays && (release.Revision.Upgrade || slices.ContainsFunc(h.Events, func(e string) bool { return strings.HasSuffix(e, "-"+install) }))
	}
	for _, o := range objects {
		if add(Of(o)) {
			ordinary, kept[o.ID()] = append(ordinary, o), true
		}
	}
	for _, h := range twins {
		// The object of that name stands in for the hook, and is never deleted for it.
		h.Stays = h.Stays || kept[h.ID()]
		add(h)
	}
	release.Hooks = slices.DeleteFunc(release.Hooks, func(h bundle.Hook) bool { return h.Stays && !kept[h.ID()] })
	slices.SortStableFunc(release.Hooks, compare)
	slices.Sort(digests)
	sum := sha256.Sum256([]byte(strings.Join(digests, "")))
	release.Digest = hex.EncodeToString(sum[:16])
	return ordinary, &release, warnings
}

func digest(o bundle.Object, key []byte) string {
	if o.Masked == nil {
		key = nil
	}
	hash := hmac.New(sha256.New, key)
	_ = json.NewEncoder(hash).Encode(o.Object) // It was parsed, so it can be encoded.
	return string(hash.Sum(nil))
}

// compare orders hooks by weight and name, as Helm does, except that a Job or
// Pod follows the other hooks of its weight, which it is likely to need.
func compare(a, b bundle.Hook) int {
	rank := func(h bundle.Hook) int {
		switch id := h.ID(); {
		case runs(h):
			return 2
		case id.Is(object.RoleBinding) || id.Is(object.ClusterRoleBinding):
			return 1 // Without the right to bind, only a role that exists can be bound.
		}
		return 0
	}
	return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(rank(a), rank(b)), cmp.Compare(a.GetName(), b.GetName()))
}
