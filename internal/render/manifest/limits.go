package manifest

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// The limits on input. docs/limits.md states them.
const (
	// MaxFileSize is the size of the largest file that is read.
	MaxFileSize = 64 << 20
	// MaxObjects is the largest number of objects in a bundle.
	MaxObjects = 100_000

	maxDepth          = 200
	maxDirectoryDepth = 40
	maxEntries        = 500_000
	maxDocumentValues = 2_000_000
	maxAliasWeight    = 32 << 20
	maxAliasTotal     = 256 << 20
	maxWeight         = 1 << 30
	maxErrors         = 20
	maxDocumentErrors = 1000
)

// Weights approximate the bytes that a value takes in memory.
const (
	valueWeight = 32
	mapWeight   = 300
)

// ErrLimit is wrapped by every error about input that is past a limit.
var ErrLimit = errors.New("over the limit")

func limitf(format string, args ...any) error {
	return problem.Hint(fmt.Errorf("%w: %s", ErrLimit, fmt.Sprintf(format, args...)), "see docs/limits.md")
}

// CheckCount refuses a bundle of n objects if that is too many.
func CheckCount(n int) error {
	if n > MaxObjects {
		return limitf("more than %d objects", MaxObjects)
	}
	return nil
}

// Budget counts what several files use of the limits together. It is safe for concurrent use.
type Budget struct {
	weight, aliasWeight, objects, errors atomic.Int64
}

// spent reports whether the read is certain to fail, so that it can stop early.
func (b *Budget) spent() bool { return b.check() != nil || b.errors.Load() >= maxDocumentErrors }

func (b *Budget) check() error {
	if b.weight.Load() > maxWeight {
		return limitf("the objects would take more than %d MiB of memory", maxWeight>>20)
	}
	if b.aliasWeight.Load() > maxAliasTotal {
		return limitf("aliases expand to more than %d MiB in all", maxAliasTotal>>20)
	}
	return CheckCount(int(b.objects.Load()))
}

// checkDensity bounds the size of a syntax tree before it is built: a node
// takes a hundred times the two bytes that can ask for it.
func checkDensity(text []byte) error {
	if len(text) <= maxDocumentValues {
		return nil
	}
	values := 0
	for i, c := range text[:len(text)-1] {
		switch c {
		case ',', '[', '{':
			values++
		case ':', '-', '?':
			if next := text[i+1]; next <= ' ' || next >= 0x80 {
				values++
			}
		}
	}
	if values > maxDocumentValues {
		return limitf("one document holds more than %d values", maxDocumentValues)
	}
	return nil
}
