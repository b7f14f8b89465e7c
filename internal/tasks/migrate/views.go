package migrate

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// views is one object as read at several versions. The server prunes each read
// by the schema of its version and does not say which one is stored, so only
// all of them together show every stored value.
type views map[string]*unstructured.Unstructured

func decodeViews(raw map[string][]byte) (views, error) {
	v := views{}
	for version, data := range raw {
		v[version] = &unstructured.Unstructured{}
		if err := v[version].UnmarshalJSON(data); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// any returns one of the views, for what they all have in common.
func (v views) any() *unstructured.Unstructured { return v[slices.Min(slices.Collect(maps.Keys(v)))] }

func (v views) haveRevision(resourceVersion string) bool {
	for _, u := range v {
		if u.GetResourceVersion() != resourceVersion {
			return false
		}
	}
	return true
}

// eachObject visits the views of every object, at the given versions.
func (conn *connection) eachObject(ctx context.Context, versions []string, visit func(views) error) error {
	pages := newPages(conn.Cluster, conn.expect.definition, wholeObjects)
	read := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return conn.readPage(ctx, pages, versions, options)
	}
	return eachItem(ctx, read, func(item *metav1.List) error {
		raw := map[string][]byte{}
		for i, version := range versions {
			raw[version] = item.Items[i].Raw
		}
		v, err := decodeViews(raw)
		if err != nil {
			return err
		}
		return visit(v)
	})
}

// readPage reads one page at every version. Each item of the result is a list of
// one object's views, in the order of versions. A continue token names a key and
// a revision, not a version, so the same one gives the same objects each time.
func (conn *connection) readPage(ctx context.Context, pages *pages, versions []string, options metav1.ListOptions) (*internalversion.List, error) {
	pages.turn()
	var lists []*metav1.List
	for _, version := range versions {
		var list *metav1.List
		err := conn.do(ctx, func() (err error) {
			list, err = pages.read(ctx, version, options)
			return err
		})
		if err != nil {
			return nil, explainList(err)
		}
		if len(lists) > 0 && !slices.EqualFunc(lists[0].Items, list.Items, sameRevision) {
			return nil, errTorn
		}
		if len(lists) == 0 && options.Continue == "" {
			// The first page has no token to fix its revision.
			options.ResourceVersion = list.ResourceVersion
			options.ResourceVersionMatch = metav1.ResourceVersionMatchExact
		}
		lists = append(lists, list)
	}
	page := &internalversion.List{ListMeta: metav1.ListMeta{Continue: lists[0].Continue}}
	for at := range lists[0].Items {
		item := &metav1.List{}
		for _, list := range lists {
			item.Items = append(item.Items, list.Items[at])
		}
		page.Items = append(page.Items, item)
	}
	return page, nil
}

func sameRevision(a, b runtime.RawExtension) bool {
	var x, y struct {
		Metadata struct{ ResourceVersion string }
	}
	return json.Unmarshal(a.Raw, &x) == nil && json.Unmarshal(b.Raw, &y) == nil && x == y
}
