package snapshot

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/source/diskcache"
	"github.com/evenkeel-dev/evenkeel/internal/source/treefs"
)

// objectsPerEntry lets a pack with history hold more objects than a commit may have files.
const objectsPerEntry = 4

// Pack is the objects of a download, unpacked into scratch space. go-git's own
// parser inflates whatever it is sent; this one counts each object first.
type Pack struct {
	cache   *Cache
	scratch *diskcache.Spool
	earlier Objects

	byHash   map[plumbing.Hash]span
	byOffset map[int64]span
	// waiting holds the deltas that came before their base, by how they name it.
	waiting map[base][]delta
}

// span is an object in the scratch space.
type span struct {
	kind     plumbing.ObjectType
	at, size int64
}

// base names an object by its offset in the pack, or by its hash.
type base struct {
	offset int64
	hash   plumbing.Hash
}

type delta struct {
	offset int64
	span
}

// ReadPack unpacks a pack, which may leave out or build on what earlier holds.
func (c *Cache) ReadPack(r io.Reader, earlier *Snapshot) (*Pack, error) {
	p := &Pack{
		cache: c, scratch: c.disk.Scratch(), earlier: earlier.objects(),
		byHash: map[plumbing.Hash]span{}, byOffset: map[int64]span{}, waiting: map[base][]delta{},
	}
	if err := p.read(packfile.NewScanner(&bounded{Reader: r, limits: c.limits})); err != nil {
		p.Close()
		return nil, fmt.Errorf("downloading: %w", err)
	}
	return p, nil
}

// Close frees the scratch space.
func (p *Pack) Close() { p.scratch.Close() }

// read needs no checksum of the pack: each object is only found by its own hash.
func (p *Pack) read(scanner *packfile.Scanner) error {
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if err := p.cache.limits.CheckCount(int(count / objectsPerEntry)); err != nil {
		return err
	}
	for range count {
		h, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		s, err := p.reserve(h.Type, h.Length)
		if err != nil {
			return err
		}
		hasher := plumbing.NewHasher(h.Type, h.Length)
		if n, _, err := scanner.NextObject(io.MultiWriter(p.scratch, hasher)); err != nil || n != h.Length {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		if h.Type.IsDelta() {
			err = p.addDelta(base{h.OffsetReference, h.Reference}, delta{h.Offset, s})
		} else {
			err = p.add(h.Offset, hasher.Sum(), s)
		}
		if err != nil {
			return err
		}
	}
	if len(p.waiting) > 0 {
		return errors.New("the server sent changes to files that it did not send")
	}
	return nil
}

// reserve checks the limits for the object that will be written next.
func (p *Pack) reserve(kind plumbing.ObjectType, size int64) (span, error) {
	if size < 0 {
		size = math.MaxInt64
	}
	return span{kind, p.scratch.Size(), size}, p.cache.limits.CheckTotal(max(size, p.scratch.Size()+size))
}

func (p *Pack) add(offset int64, hash plumbing.Hash, s span) error {
	p.byHash[hash] = s
	p.byOffset[offset] = s
	for _, name := range []base{{offset: offset}, {hash: hash}} {
		deltas := p.waiting[name]
		delete(p.waiting, name)
		for _, d := range deltas {
			if err := p.addDelta(name, d); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Pack) addDelta(on base, d delta) error {
	kind, source, err := p.base(on)
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		p.waiting[on] = append(p.waiting[on], d)
		return nil
	}
	if err != nil {
		return err
	}
	patch, err := p.load(d.span)
	if err != nil {
		return err
	}
	// A delta begins with the sizes of its base and of its result.
	_, skip := binary.Uvarint(patch)
	size, _ := binary.Uvarint(patch[max(skip, 0):])
	s, err := p.reserve(kind, int64(size))
	if err != nil {
		return err
	}
	if err := p.checkInMemory(s.size); err != nil {
		return err
	}
	content, err := packfile.PatchDelta(source, patch)
	if err != nil {
		return err
	}
	_, _ = p.scratch.Write(content)
	return p.add(d.offset, plumbing.ComputeHash(kind, content), s)
}

func (p *Pack) base(name base) (plumbing.ObjectType, []byte, error) {
	s, ok := p.byOffset[name.offset]
	if !ok {
		s, ok = p.byHash[name.hash]
	}
	if ok {
		content, err := p.load(s)
		return s.kind, content, err
	}
	o, err := p.earlier(name.hash)
	if err != nil {
		return 0, nil, err
	}
	r, err := o.Reader()
	if err != nil {
		return 0, nil, err
	}
	content, err := io.ReadAll(r)
	return o.Type(), content, err
}

// checkInMemory bounds what is held in memory at once. It allows for the largest files
// that the public forges accept, since deltas between unread files are applied too.
func (p *Pack) checkInMemory(size int64) error {
	if limit := 2 * p.cache.limits.File; size > limit {
		return problem.Hint(fmt.Errorf("a git object of %d bytes is %w of %d", size, treefs.ErrTooLarge, limit),
			"move very large files to Git LFS, or to another repository")
	}
	return nil
}

func (p *Pack) load(s span) ([]byte, error) {
	if err := p.checkInMemory(s.size); err != nil {
		return nil, err
	}
	content := make([]byte, s.size)
	_, err := p.scratch.ReadAt(content, s.at)
	return content, err
}

// Object implements Objects.
func (p *Pack) Object(hash plumbing.Hash) (plumbing.EncodedObject, error) {
	s, ok := p.byHash[hash]
	if !ok {
		return p.earlier(hash)
	}
	if s.kind == plumbing.BlobObject && s.size > p.cache.limits.File {
		return inMemory(s.kind, s.size, nil), nil
	}
	content, err := p.load(s)
	return inMemory(s.kind, s.size, content), err
}

// Commits yields the commits in the pack.
func (p *Pack) Commits() iter.Seq[plumbing.Hash] {
	return func(yield func(plumbing.Hash) bool) {
		for hash, s := range p.byHash {
			if s.kind == plumbing.CommitObject && !yield(hash) {
				return
			}
		}
	}
}
