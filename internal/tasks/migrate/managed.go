package migrate

import (
	"fmt"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
)

// manager is the field manager of a migration's writes. It has a name of its
// own so that whatever it comes to own can be let go of afterwards.
const manager = "evenkeel-migrate"

func isOurs(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager }

// namesOther reports whether an entry names a version that is not kept. Once
// that version is gone, every server-side apply to the object fails.
func namesOther(entries []metav1.ManagedFieldsEntry, keeps func(version string) bool) bool {
	return slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return !keeps(path.Base(e.APIVersion)) })
}

// relabel returns entries with each version that is not kept changed to
// apiVersion, moved fields with their owners, and without our own, or nil if they need no change.
func relabel(entries []metav1.ManagedFieldsEntry, keeps func(version string) bool, apiVersion string) ([]metav1.ManagedFieldsEntry, error) {
	if !namesOther(entries, keeps) && !slices.ContainsFunc(entries, isOurs) && !slices.ContainsFunc(entries, fields.Parked) {
		return nil, nil
	}
	var out []metav1.ManagedFieldsEntry
	for _, e := range entries {
		if isOurs(e) {
			continue
		}
		e = fields.Unpark(e)
		if !keeps(path.Base(e.APIVersion)) {
			e.APIVersion = apiVersion
		}
		// A manager has an Update entry for each version that it has used, and of
		// two that come to look alike the server would keep only one.
		twin := slices.IndexFunc(out, func(o metav1.ManagedFieldsEntry) bool {
			return o.Manager == e.Manager && o.Operation == e.Operation && o.Subresource == e.Subresource && o.APIVersion == e.APIVersion
		})
		if twin < 0 {
			out = append(out, e)
		} else if err := mergeEntry(&out[twin], e); err != nil {
			return nil, fmt.Errorf("managedFields of %s: %w", e.Manager, err)
		}
	}
	if len(out) == 0 {
		// The server reads an empty list as "leave them alone".
		out = []metav1.ManagedFieldsEntry{{}}
	}
	return out, nil
}

// mergeEntry adds to an entry the fields of another of the same manager.
func mergeEntry(into *metav1.ManagedFieldsEntry, other metav1.ManagedFieldsEntry) error {
	if into.Time.Before(other.Time) {
		into.Time = other.Time
	}
	// OwnersOf joins a manager's entries. These name no subresource, or it would skip status.
	union, ok := fields.OwnersOf([]metav1.ManagedFieldsEntry{
		{Manager: into.Manager, FieldsV1: into.FieldsV1},
		{Manager: into.Manager, FieldsV1: other.FieldsV1},
	})[into.Manager]
	if !ok {
		return nil
	}
	raw, err := union.ToJSON()
	into.FieldsV1 = metav1.NewFieldsV1(string(raw))
	return err
}
