// Package chunked stores data of any size in the state namespace, where one
// object holds at most 1 MiB.
//
// The data is gzipped and cut into chunks. The first chunk is in the head, the
// object that readers ask for, and the head leads to the objects with the others.
// Those are named by their content and written before the head, and the ones that
// it replaces are deleted after it. So a writer can be killed anywhere, and a head
// never leads to a mixture of old and new.
package chunked

import (
	"context"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Object is a head or a further chunk. A Secret takes this form too, with its
// data as BinaryData.
type Object = corev1.ConfigMap

// Layout is a stored format. Released versions read it, so a change to a Layout
// that is in use is a new format.
type Layout struct {
	Kind Kind
	// Key is the key of each object's chunk.
	Key       string
	ChunkSize int
	// Compression is a level of package gzip.
	Compression int
	// MaxSize, unless it is zero, is the most that Read unpacks. Anything larger counts as damaged.
	MaxSize int64
	Index   Index
	// Selector, if set, is a label selector for the further chunks of one head.
	// Sweep then lists them, and so also finds those of a writer that was killed.
	Selector string
}

// Index is how a head leads to its further chunks.
type Index interface {
	// Link records in head how to find chunks, of which head holds the first, and
	// returns the metadata of an object for each of the others. Objects of the
	// same name must have the same content.
	Link(head *Object, chunks [][]byte) []metav1.ObjectMeta
	// Names returns the names of head's further chunks, in order.
	Names(head *Object) iter.Seq[string]
	// Verify is given the chunks, joined, up to any that is missing. It returns
	// whatever damage it sees. What it lets pass is left to gzip's own checksum.
	Verify(head *Object, packed []byte, missing string) error
}

// DamagedError says why what is stored cannot be unpacked. Trying again helps
// only if a writer has replaced the head meanwhile.
type DamagedError struct{ Cause error }

func (e *DamagedError) Error() string { return e.Cause.Error() }
func (e *DamagedError) Unwrap() error { return e.Cause }

// Store reads and writes in one Layout. The server's errors are returned as they are.
type Store struct {
	Cluster *cluster.Cluster
	Layout
}

// Read returns the data that head leads to, or a *DamagedError.
func (s Store) Read(ctx context.Context, head *Object) ([]byte, error) {
	packed := slices.Clone(head.BinaryData[s.Key])
	var missing string
	for name := range s.Index.Names(head) {
		chunk, err := s.Get(ctx, name)
		if apierrors.IsNotFound(err) {
			missing = name
			break
		}
		if err != nil {
			return nil, err
		}
		packed = append(packed, chunk.BinaryData[s.Key]...)
	}
	if err := s.Index.Verify(head, packed, missing); err != nil {
		return nil, &DamagedError{err}
	}
	data, err := s.unpack(packed)
	if err != nil {
		return nil, &DamagedError{err}
	}
	return data, nil
}

// Write stores data under head: Stage, Commit and Sweep in turn. old is the head
// to replace, or nil to create one.
func (s Store) Write(ctx context.Context, head, old *Object, data []byte) error {
	if err := s.Stage(ctx, head, data); err != nil {
		return err
	}
	if _, err := s.Commit(ctx, head, old); err != nil {
		return err
	}
	return s.Sweep(ctx, head, old)
}

// Stage puts the first chunk of data in head, and stores the others. No reader
// sees any of it before Commit.
func (s Store) Stage(ctx context.Context, head *Object, data []byte) error {
	packed, err := s.pack(data)
	if err != nil {
		return err
	}
	chunks := slices.Collect(slices.Chunk(packed, s.ChunkSize))
	head.BinaryData = map[string][]byte{s.Key: chunks[0]}
	for i, meta := range s.Index.Link(head, chunks) {
		chunk := &Object{ObjectMeta: meta, BinaryData: map[string][]byte{s.Key: chunks[i+1]}}
		if _, err := s.create(ctx, chunk); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

// Commit writes head over the very version old, or creates it if old is nil.
// It returns what the server stored.
func (s Store) Commit(ctx context.Context, head, old *Object) (*Object, error) {
	if old == nil {
		return s.create(ctx, head)
	}
	next := *head
	next.ResourceVersion = old.ResourceVersion
	return s.client().Update(ctx, &next, metav1.UpdateOptions{FieldManager: object.StateManager})
}

// Sweep deletes the chunks that are left over now that head has replaced old,
// which may be nil. It costs no request if neither has further chunks.
func (s Store) Sweep(ctx context.Context, head, old *Object) error {
	keep := s.names(head)
	if len(keep) == 0 && len(s.names(old)) == 0 {
		return nil
	}
	return s.deleteChunks(ctx, old, keep)
}

// Delete removes a head, and then its chunks. If head has a resourceVersion, it
// must still be the present one. With a Selector, its name is enough.
func (s Store) Delete(ctx context.Context, head *Object) error {
	var options metav1.DeleteOptions
	if head.ResourceVersion != "" {
		options.Preconditions = &metav1.Preconditions{ResourceVersion: &head.ResourceVersion}
	}
	err := s.client().Delete(ctx, head.Name, options)
	if cluster.IgnoreAbsent(err) != nil {
		return err
	}
	if err != nil && s.Selector == "" {
		// Whoever deleted the head deletes the chunks that it led to.
		return nil
	}
	return s.deleteChunks(ctx, head, nil)
}

// deleteChunks deletes the chunks of old, or all that Selector finds, but for keep.
func (s Store) deleteChunks(ctx context.Context, old *Object, keep []string) error {
	names := s.names(old)
	if s.Selector != "" {
		listed, err := s.List(ctx, s.Selector)
		if err != nil {
			return err
		}
		names = nil
		for _, chunk := range listed {
			names = append(names, chunk.Name)
		}
	}
	for _, name := range names {
		if slices.Contains(keep, name) {
			continue
		}
		if err := s.client().Delete(ctx, name, metav1.DeleteOptions{}); cluster.IgnoreAbsent(err) != nil {
			return err
		}
	}
	return nil
}

func (s Store) names(head *Object) []string {
	if head == nil {
		return nil
	}
	return slices.Collect(s.Index.Names(head))
}
