package migrate

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/chunked"
)

// The stored format of records and backups, which docs/migration.md describes.
// It calls chunks parts.
const (
	storeFormat = 1
	// partSize leaves room below the 1 MiB that a ConfigMap or a Secret holds.
	partSize = 768 << 10
	// maxUnpacked is far above the size of any record or batch of a backup.
	maxUnpacked = 64 << 20

	// Values of object.StateLabel on heads. Further parts add "-part".
	recordState = "migration"
	backupState = "backup"

	crdLabel         = "evenkeel.dev/crd"
	crdAnnotation    = "evenkeel.dev/crd-name"
	partsAnnotation  = "evenkeel.dev/parts"
	digestAnnotation = "evenkeel.dev/digest"
	partKey          = "data.gz"
)

var errDamaged = errors.New("is damaged")

// store keeps either the record or the backups of one CRD.
type store struct {
	chunked.Store
	partIndex
}

func records(c *cluster.Cluster, crdName string) store {
	return newStore(c, chunked.ConfigMaps, partIndex{recordState, crdName})
}

func backups(c *cluster.Cluster, crdName string) store {
	return newStore(c, chunked.ImmutableSecrets, partIndex{backupState, crdName})
}

func newStore(c *cluster.Cluster, kind chunked.Kind, index partIndex) store {
	layout := chunked.Layout{
		Kind:        kind,
		Key:         partKey,
		ChunkSize:   partSize,
		Compression: gzip.DefaultCompression,
		MaxSize:     maxUnpacked,
		Index:       index,
	}
	return store{chunked.Store{Cluster: c, Layout: layout}, index}
}

// save stores data under name. It replaces the head old, or creates one if old is nil.
func (s store) save(ctx context.Context, name string, data []byte, old *chunked.Object) error {
	head := &chunked.Object{ObjectMeta: s.meta(s.Cluster.StateNamespace, name, s.state)}
	return s.Write(ctx, head, old, data)
}

// load returns the data under name and its head, or nothing if there is none.
func (s store) load(ctx context.Context, name string) ([]byte, *chunked.Object, error) {
	head, err := s.Get(ctx, name)
	if err != nil {
		return nil, nil, cluster.IgnoreAbsent(err)
	}
	if err := cluster.CheckFormat(s.ID(name), head, storeFormat); err != nil {
		return nil, nil, err
	}
	data, err := s.Read(ctx, head)
	if _, damaged := errors.AsType[*chunked.DamagedError](err); damaged {
		// The cause is not wrapped: an unexpected EOF would pass for a fault of the network.
		err = problem.Hint(fmt.Errorf("%s %w: %s", s.ID(name), errDamaged, err.Error()), "restore it from a backup of the cluster, or delete it")
	}
	if err != nil {
		return nil, nil, err
	}
	return data, head, nil
}

// partIndex numbers the parts under the digest of them all, and has the head's
// annotations give that digest and their number.
type partIndex struct {
	state string
	crd   string
}

// prefix starts every name, and is all of a record's. It leaves room for
// suffixes within the 253 characters of a name.
func (x partIndex) prefix() string {
	name := x.crd
	if len(name) > 160 {
		name = strings.TrimRight(name[:140], ".-") + "-" + digest([]byte(name))
	}
	return "evenkeel-" + x.state + "-" + name
}

func (x partIndex) meta(namespace, name, state string) metav1.ObjectMeta {
	meta := cluster.StateMeta(namespace, name, state, storeFormat)
	meta.Labels[crdLabel] = digest([]byte(x.crd))
	meta.Annotations[crdAnnotation] = x.crd
	return meta
}

func (x partIndex) Link(head *chunked.Object, chunks [][]byte) []metav1.ObjectMeta {
	head.Annotations[partsAnnotation] = strconv.Itoa(len(chunks))
	head.Annotations[digestAnnotation] = digest(bytes.Join(chunks, nil))
	var parts []metav1.ObjectMeta
	for name := range x.Names(head) {
		parts = append(parts, x.meta(head.Namespace, name, x.state+"-part"))
	}
	return parts
}

func (x partIndex) Names(head *chunked.Object) iter.Seq[string] {
	return func(yield func(string) bool) {
		for n := 1; n < partCount(head); n++ {
			if !yield(fmt.Sprintf("%s-%s-%d", x.prefix(), head.Annotations[digestAnnotation], n)) {
				return
			}
		}
	}
}

func (partIndex) Verify(head *chunked.Object, packed []byte, missing string) error {
	switch {
	case missing != "":
		return errors.New(missing + " is missing")
	case partCount(head) < 1 || digest(packed) != head.Annotations[digestAnnotation]:
		return errors.New("its content does not match its digest")
	}
	return nil
}

// partCount includes the head. It is 0 if the annotation cannot be read.
func partCount(head *chunked.Object) int {
	parts, _ := strconv.Atoi(head.Annotations[partsAnnotation])
	return parts
}
