package object

import (
	"hash/maphash"
	"reflect"
	"sync"
)

// A Sharer has the equal parts of objects share their memory. Even a map of one key takes
// over 300 bytes, and labels, selectors, ports and schemas repeat throughout a bundle.
// It is safe for concurrent use. The nil Sharer does nothing.
type Sharer struct {
	mu sync.Mutex
	// seen has values that were lately met, by their hash.
	seen map[uint64]any
}

// mostSeen is enough for what stands close together, and what is common soon comes back.
const mostSeen = 4096

var shareSeed = maphash.MakeSeed()

// Share replaces the values inside m with equal ones that it has met before. No one
// may be reading m, and afterwards nothing inside it may be changed in place.
func (s *Sharer) Share(m Map) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen == nil {
		s.seen = map[uint64]any{}
	}
	s.shareFields(m)
}

// shareFields returns a hash of m that does not depend on the order of its keys.
func (s *Sharer) shareFields(m Map) (hash uint64) {
	for key, v := range m {
		shared, hashed := s.share(v)
		m[key] = shared
		hash += maphash.Comparable(shareSeed, maphash.String(shareSeed, key)^hashed)
	}
	return hash
}

// share returns the first value that was equal to v, and its hash.
func (s *Sharer) share(v any) (_ any, hash uint64) {
	switch v := v.(type) {
	case Map:
		hash = s.shareFields(v)
	case []any:
		for i, item := range v {
			shared, hashed := s.share(item)
			v[i] = shared
			hash = maphash.Comparable(shareSeed, hash^hashed)
		}
	case string:
		hash = maphash.String(shareSeed, v)
	case int64, bool:
		hash = maphash.Comparable(shareSeed, v)
	default:
		return v, 0
	}
	if first, met := s.seen[hash]; met && reflect.DeepEqual(first, v) {
		return first, hash
	}
	if len(s.seen) == mostSeen {
		clear(s.seen)
	}
	s.seen[hash] = v
	return v, hash
}
