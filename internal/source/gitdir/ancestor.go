package gitdir

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// mark says which tips reach a commit, and whether a common ancestor does.
type mark uint8

const (
	fromOurs mark = 1 << iota
	fromTheirs
	superseded
	fromBoth = fromOurs | fromTheirs
)

// walk visits history newest first. go-git's MergeBase reads all of it, and
// fails at the edge of a shallow clone even when the answer lies within.
type walk struct {
	repo  *Repository
	edge  []plumbing.Hash // commits whose parents a shallow clone lacks
	marks map[plumbing.Hash]mark
	queue []*object.Commit // oldest first
}

// commonAncestor returns the newest of the common ancestors that no other one
// descends from, or the zero hash.
func (r *Repository) commonAncestor(ctx context.Context, ours, theirs plumbing.Hash) (plumbing.Hash, error) {
	found, err := r.candidates(ctx, ours, theirs)
	if err != nil || len(found) == 0 {
		return plumbing.ZeroHash, err
	}
	// Equal or skewed dates can put an ancestor ahead of its descendant.
	best := found[0]
	for _, next := range found[1:] {
		shared, err := r.candidates(ctx, best, next)
		if err != nil {
			return plumbing.ZeroHash, err
		}
		if slices.Contains(shared, best) {
			best = next
		}
	}
	return best, nil
}

// candidates returns the common ancestors that the walk did not find below another one.
func (r *Repository) candidates(ctx context.Context, ours, theirs plumbing.Hash) ([]plumbing.Hash, error) {
	edge, err := r.store.Shallow()
	if err != nil {
		return nil, err
	}
	w := &walk{repo: r, edge: edge, marks: map[plumbing.Hash]mark{}}
	if err := w.reach(fromOurs, ours); err != nil {
		return nil, err
	}
	if err := w.reach(fromTheirs, theirs); err != nil {
		return nil, err
	}
	var found []plumbing.Hash
	for ctx.Err() == nil && slices.ContainsFunc(w.queue, func(c *object.Commit) bool { return w.marks[c.Hash]&superseded == 0 }) {
		commit := w.queue[len(w.queue)-1]
		w.queue = w.queue[:len(w.queue)-1]
		m := w.marks[commit.Hash]
		if m == fromBoth {
			found = append(found, commit.Hash)
			m |= superseded
		}
		if slices.Contains(w.edge, commit.Hash) {
			continue
		}
		if err := w.reach(m, commit.ParentHashes...); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(found, func(hash plumbing.Hash) bool { return w.marks[hash]&superseded != 0 }), ctx.Err()
}

// reach marks commits, and queues those that did not have the mark.
func (w *walk) reach(m mark, hashes ...plumbing.Hash) error {
	for _, hash := range hashes {
		if w.marks[hash]&m == m {
			continue
		}
		w.marks[hash] |= m
		commit, err := object.GetCommit(w.repo.store, hash)
		if err != nil {
			return fmt.Errorf("reading commit %s: %w", hash, err)
		}
		at, _ := slices.BinarySearchFunc(w.queue, commit, func(a, b *object.Commit) int { return a.Committer.When.Compare(b.Committer.When) })
		w.queue = slices.Insert(w.queue, at, commit)
	}
	return nil
}
