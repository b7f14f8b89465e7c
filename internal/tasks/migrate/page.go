package migrate

import (
	"context"
	"encoding/json"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
)

const (
	// pageSize is the most objects in a page, and firstPageSize the number that is
	// asked for while nothing is known of their size.
	pageSize      = 250
	firstPageSize = 16
	// pageBytes is the most JSON in a page of more than one object.
	pageBytes = 4 << 20

	wholeObjects = "application/json"
	onlyMetadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// pages reads the pages of one list, and leaves their items as JSON, which takes
// far less memory than decoded objects do. The server counts a page in objects, so
// the number follows the size of those seen last, and a page that turns out too
// large is dropped unread.
type pages struct {
	cluster *cluster.Cluster
	of      *definition
	accept  string
	// limit is for the page that is being read, and next for the one after.
	limit, next int
}

func newPages(c *cluster.Cluster, of *definition, accept string) *pages {
	return &pages{cluster: c, of: of, accept: accept, next: firstPageSize}
}

// turn begins a page, which can then be read at several versions.
func (p *pages) turn() {
	p.limit = p.next
	p.next = min(4*p.limit, pageSize)
}

func (p *pages) read(ctx context.Context, version string, options metav1.ListOptions) (*metav1.List, error) {
	options.Limit = int64(p.limit)
	body, err := p.cluster.Core.RESTClient().Get().AbsPath("/apis", p.of.Spec.Group, version, p.of.Spec.Names.Plural).
		VersionedParams(&options, scheme.ParameterCodec).SetHeader("Accept", p.accept).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }() // It was only read.
	var reader io.Reader = body
	if p.limit > 1 {
		reader = io.LimitReader(body, pageBytes+1)
	}
	data, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	if p.limit > 1 && len(data) > pageBytes {
		p.next = max(p.limit/4, 1)
		return nil, errReadAgain
	}
	list := &metav1.List{}
	if err := json.Unmarshal(data, list); err != nil {
		return nil, err
	}
	// Aiming at half the bound leaves room for larger objects.
	p.next = min(p.next, max(len(list.Items)*pageBytes/2/len(data), 1))
	return list, nil
}
