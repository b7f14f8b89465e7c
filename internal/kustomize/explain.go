package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/problem"
)

// placed is an error that starts with its file.
type placed struct{ error }

func (p placed) Unwrap() error { return p.error }

// blame puts an error that names no file down to the kustomization.
func (s *snapshot) blame(err error) error {
	if p := new(placed); errors.As(err, p) {
		return p.error
	}
	return fmt.Errorf("%s: %w", s.root.file, err)
}

var (
	// Kustomize wraps an error once for each base on the way to it, and first
	// says that it tried to read the directory as a file.
	descent = regexp.MustCompile(`(?s)^.*(?:recursed accumulation of path|couldn't make target for path) '([^']*)': `)
	detours = regexp.MustCompile(`accumulating (resources|components): |accumulateDirectory: "|` +
		`accumulation err='accumulating resources from '[^']*': file does not exist': |accumulation err='|` +
		`': must build at directory: .*$`)
	configDump = regexp.MustCompile("(?s) with config: `.*`")
	// dump is where a message starts to quote objects, patches or literals.
	dump       = regexp.MustCompile(`(?s)(\n|\[patch: |(?: in object| in)? [&\[]*\{|map\[|literal sources).*$`)
	literals   = regexp.MustCompile(`(?s)literal sources \[.*\]`)
	resourceID = regexp.MustCompile(`(\w+)\.[\w\[\]]+\.[\w.\[\]-]+/([^\s"\\;]+)\.[\w\[\]-]+`)
)

// explain reduces an error of kustomize to the file it is about and the cause.
func (s *snapshot) explain(err error) error {
	text, where := err.Error(), s.root.file
	if found := descent.FindStringSubmatch(text); found != nil {
		if l := s.layers[filepath.ToSlash(found[1])]; l != nil {
			where = l.file
		}
		text = text[len(found[0]):]
	}
	text = s.scrub(tidy(detours.ReplaceAllString(text, "")))
	for _, m := range s.mounts() {
		text = strings.ReplaceAll(text, strings.TrimSuffix(place{m, m.home}.staged(), "/")+"/", m.label)
	}
	if found := resourceID.FindStringSubmatch(text); found != nil && strings.Contains(text, "patch") {
		for _, in := range s.inputs() {
			i := slices.IndexFunc(in.objects, func(w written) bool { return w.id.Kind == found[1] && w.id.Name == found[2] })
			if in.roles&asPatch != 0 && i >= 0 {
				return placed{problem.Hint(fmt.Errorf("%s: the patch for %s/%s: %s", in.objects[i].origin, found[1], found[2], text),
					"a patch's apiVersion, kind, name and namespace must be those of its object")}
			}
		}
	}
	return placed{fmt.Errorf("%s: %s", where, text)}
}

func (s *snapshot) mounts() []*mount {
	mounts := []*mount{s.root.mount}
	for _, m := range s.remotes {
		mounts = append(mounts, m)
	}
	return mounts
}

// tidy cuts from a message the parts in which kustomize quotes its input.
func tidy(text string) string {
	text = configDump.ReplaceAllString(text, "")
	text = literals.ReplaceAllString(text, "literals")
	text = strings.NewReplacer(`\n`, "\n", `\"`, `"`).Replace(text)
	text = strings.NewReplacer(":\n  line", ": line").Replace(text)
	text = quotedScalar.ReplaceAllString(text, "a value")
	return strings.TrimRight(dump.ReplaceAllString(text, ""), " :")
}

// quotedScalar is how the YAML library shows the start of a value.
var quotedScalar = regexp.MustCompile("!!\\w+ `[^`]*`")

// scrub is the second line of defence: it blanks the values of known Secrets.
func (s *snapshot) scrub(text string) string {
	secrets := slices.DeleteFunc(slices.Clone(s.secrets), func(secret string) bool { return len(secret) < 6 })
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}
