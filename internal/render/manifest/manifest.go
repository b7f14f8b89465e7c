// Package manifest reads Kubernetes objects from YAML and JSON, and writes them
// as YAML. Values mean what they mean to kubectl. Every object and every error
// knows its file and line, and no error quotes a value.
package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
)

// Options make the reader less strict. The zero value is right for files that people write.
type Options struct {
	// Generated is for the output of a template, which its user cannot edit: of
	// a repeated key the last wins, and a null label or annotation is "".
	Generated bool
	// Draft is for objects that a later step completes, and checks: labels and
	// annotations may be anything.
	Draft bool
	// MergeAnnotations takes an object's annotations that are written twice as one
	// map, in which the first value wins. That is what kustomize makes of them.
	MergeAnnotations bool
	// KeepEncrypted returns a SOPS document as an Encrypted object, provided
	// that its identity is legible.
	KeepEncrypted bool
	// Skip is asked about each document or file that cannot be read, in order,
	// with as much of its text as there is. If it returns true, reading goes on.
	Skip func(err error, text []byte) bool
	// Except are files that Read leaves out of a directory.
	Except []string
	// AlsoIgnore names files that count like IgnoreFile, which overrides them.
	AlsoIgnore []string
	// Enter is asked before Read descends into a subdirectory. The default
	// refuses one that holds a kustomization or a chart.
	Enter func(dir string, entries []fs.DirEntry) (bool, error)
	// Budget, if set, applies the limits to the sum of several calls.
	Budget *Budget
	// Sharer, if set, is given each object as soon as it is read, so that the next can reuse what it frees.
	Sharer *object.Sharer
}

func (o Options) budget() *Budget {
	if o.Budget == nil {
		return new(Budget)
	}
	return o.Budget
}

func (o Options) skips(err error, text []byte) bool {
	return o.Skip != nil && !errors.Is(err, ErrLimit) && o.Skip(err, text)
}

// Parse returns the objects of one file, in the order written. Lists are
// expanded, and what an export leaves behind (status, resourceVersion, ...) is
// dropped. An object that is written twice is returned twice.
func Parse(file string, data []byte, opts Options) ([]bundle.Object, error) {
	used := opts.budget()
	return collect(file, parse(file, data, opts, used), opts, used)
}

// Read parses the file at path, or the manifests below that directory in
// lexical order. It leaves out names that start with a dot, whatever
// .evenkeelignore excludes, and evenkeel.yaml.
func Read(fsys fs.FS, path string, opts Options) ([]bundle.Object, error) {
	files, err := list(fsys, path, opts)
	if err != nil {
		return nil, err
	}
	used := opts.budget()
	results := make([][]result, len(files))
	parallel.Each(len(files), func(i int) {
		if used.spent() {
			return
		}
		if data, err := ReadFile(fsys, files[i]); err != nil {
			results[i] = []result{{err: err}}
		} else {
			results[i] = parse(files[i], data, opts, used)
		}
	})
	return collect(path, slices.Concat(results...), opts, used)
}

// result is the outcome of one chunk.
type result struct {
	objects []bundle.Object
	err     error
	text    []byte // kept only with an error
}

func parse(file string, data []byte, opts Options, used *Budget) []result {
	text, err := Text(file, data)
	if err != nil {
		return []result{{err: err, text: data}}
	}
	chunks := split(file, text)
	if err := CheckCount(len(chunks)); err != nil {
		return []result{{err: at(file, 0, err)}}
	}
	results := make([]result, len(chunks))
	parallel.Each(len(chunks), func(i int) {
		if used.spent() {
			return
		}
		objects, err := chunks[i].objects(opts, used)
		used.objects.Add(int64(len(objects)))
		if err == nil {
			results[i].objects = objects
			return
		}
		results[i] = result{err: err, text: chunks[i].text}
		if errors.Is(err, ErrLimit) {
			used.errors.Add(maxDocumentErrors)
		} else if opts.Skip == nil {
			used.errors.Add(1)
		}
	})
	return results
}

func (c chunk) objects(opts Options, used *Budget) ([]bundle.Object, error) {
	documents, err := c.documents(opts, used)
	if err != nil {
		return nil, err
	}
	var all []bundle.Object
	for _, d := range documents {
		objects, err := d.Objects(opts)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	Share(opts.Sharer, all)
	return all, nil
}

func collect(path string, results []result, opts Options, used *Budget) ([]bundle.Object, error) {
	if err := used.check(); err != nil {
		return nil, at(path, 0, err)
	}
	var objects []bundle.Object
	var errs []error
	for _, r := range results {
		objects = append(objects, r.objects...)
		if r.err != nil && !opts.skips(r.err, r.text) {
			errs = append(errs, r.err)
		}
	}
	if len(errs) > 0 {
		return nil, Join(errs)
	}
	return objects, nil
}

// Share hands objects that have just been made to a Sharer.
func Share(s *object.Sharer, objects []bundle.Object) {
	for _, o := range objects {
		s.Share(o.Object)
		if o.Masked != nil {
			s.Share(o.Masked.Object)
		}
	}
}

// Join is errors.Join for lists that may be too long to read.
func Join(errs []error) error {
	if len(errs) > maxErrors {
		errs = append(errs[:maxErrors:maxErrors], fmt.Errorf("more errors follow these %d", maxErrors))
	}
	return errors.Join(errs...)
}
