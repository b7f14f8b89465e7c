package migrate

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

const (
	markAnnotation = "evenkeel.dev/interim"
	markFormat     = 1
)

// mark is on an interim CRD, so that it changes in the same write as the spec.
type mark struct {
	Format int `json:"format"`
	// Upgrade is false if only `evenkeel migrate` has changed the CRD.
	Upgrade bool `json:"upgrade,omitempty"`
	// Incoming says that the conversion webhook is the incoming operator's.
	Incoming bool `json:"incoming,omitempty"`
	// Served are the versions that are served only for the migration's sake.
	Served []string `json:"served,omitempty"`
	// Grafted are the moves whose new path the stored versions have only for their sake.
	Grafted []graft `json:"grafted,omitempty"`
}

type graft struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// grafts returns the moves of Grafted.
func (m *mark) grafts() []fields.Move {
	if m == nil {
		return nil
	}
	var moves []fields.Move
	for _, g := range m.Grafted {
		if move, err := fields.ParseMove(g.From, g.To); err == nil {
			moves = append(moves, move)
		}
	}
	return moves
}

// grafted reports whether the CRD had no room at a path before the migration.
func (m *mark) grafted(path fields.Pattern) bool {
	return slices.ContainsFunc(m.grafts(), func(move fields.Move) bool { return move.To.Overlaps(path) })
}

func (m *mark) incoming() bool { return m != nil && m.Incoming }

func markOf(c *crd) (*mark, error) {
	text, ok := c.Annotations[markAnnotation]
	if !ok {
		return nil, nil
	}
	var m mark
	if err := json.Unmarshal([]byte(text), &m); err != nil || m.Format < 1 {
		return nil, problem.Hint(fmt.Errorf("the annotation %s is not in a format of evenkeel's", markAnnotation),
			"remove the annotation from the CRD")
	}
	if m.Format > markFormat {
		return nil, problem.Hint(fmt.Errorf("a newer evenkeel began a migration in format %d; this one reads up to format %d", m.Format, markFormat),
			"upgrade evenkeel")
	}
	return &m, nil
}

// interim is a copy of a live CRD that is being changed for a migration's sake.
type interim struct {
	*crd
	from *definition
	mark mark
}

func newInterim(from *definition, upgrade bool) *interim {
	i := &interim{crd: from.DeepCopy(), from: from, mark: mark{Format: markFormat}}
	if from.mark != nil {
		i.mark = *from.mark
		i.mark.Served = slices.Clone(i.mark.Served)
		i.mark.Grafted = slices.Clone(i.mark.Grafted)
	}
	i.mark.Upgrade = i.mark.Upgrade || upgrade
	return i
}

// done returns the marked CRD, or nil if there is nothing to write.
func (i *interim) done() *crd {
	if equality.Semantic.DeepEqual(i.Spec, i.from.Spec) {
		return nil
	}
	text, _ := json.Marshal(i.mark) // Strings and numbers always marshal.
	metav1.SetMetaDataAnnotation(&i.ObjectMeta, markAnnotation, string(text))
	return i.crd
}

// serve has a version served, and notes in the mark if it was not.
func (i *interim) serve(name string) {
	if v := versionOf(i.crd, name); v != nil && !v.Served {
		v.Served = true
		if !slices.Contains(i.mark.Served, name) {
			i.mark.Served = append(i.mark.Served, name)
		}
	}
}

// define adds or replaces a version, without moving storage.
func (i *interim) define(v *crdVersion) *crdVersion {
	v = v.DeepCopy()
	if old := versionOf(i.crd, v.Name); old != nil {
		v.Storage = old.Storage
		v.Served = old.Served
		*old = *v
		return old
	}
	v.Storage = false
	i.Spec.Versions = append(i.Spec.Versions, *v)
	return versionOf(i.crd, v.Name)
}

// store makes a version the storage version.
func (i *interim) store(name string) {
	for at := range i.Spec.Versions {
		i.Spec.Versions[at].Storage = i.Spec.Versions[at].Name == name
	}
}

// convertAs takes over next's conversion. If git has no CA for it, then an
// injector supplies one, and needs its annotations to do so.
func (i *interim) convertAs(next *definition) {
	old := i.Spec.Conversion.Webhook
	i.Spec.Conversion = next.Spec.Conversion.DeepCopy()
	i.mark.Incoming = next.hasWebhook()
	hook := i.Spec.Conversion.Webhook
	if hook == nil || hook.ClientConfig == nil || x509.NewCertPool().AppendCertsFromPEM(hook.ClientConfig.CABundle) {
		return
	}
	hook.ClientConfig.CABundle = nil
	if old != nil && old.ClientConfig != nil {
		hook.ClientConfig.CABundle = old.ClientConfig.CABundle
	}
	for key, value := range next.Annotations {
		if strings.Contains(key, "/inject-") {
			metav1.SetMetaDataAnnotation(&i.ObjectMeta, key, value)
		}
	}
}

// forCheck returns the CRD under which every object can be read at each version
// that the check needs, or nil if the live one will do. It moves no storage and
// narrows no stored schema, so it can stay if the check refuses.
func (r *route) forCheck() *crd {
	i := newInterim(r.live, !r.inPlace)
	if r.needsOperator() {
		i.convertAs(r.next)
		for _, v := range r.next.Spec.Versions {
			switch {
			case v.Name == r.next.storage() && !r.live.stores(v.Name):
				// The server prunes what the webhook returns, which would hide a loss.
				if s := i.define(&v).Schema; s != nil && s.OpenAPIV3Schema != nil {
					keepUnknown(s.OpenAPIV3Schema, true)
				}
			case !r.live.has(v.Name):
				i.define(&v)
			}
		}
	}
	if r.rewrite || r.lossy() {
		for _, version := range r.reads() {
			i.serve(version)
		}
	}
	return i.done()
}

// keepUnknown turns pruning off throughout a schema, and leaves validation on.
func keepUnknown(s *apiextensionsv1.JSONSchemaProps, resource bool) {
	if s.Type == "object" && s.AdditionalProperties == nil {
		s.XPreserveUnknownFields = new(true)
	}
	for name, property := range s.Properties {
		if name != "metadata" || (!resource && !s.XEmbeddedResource) {
			keepUnknown(&property, false)
			s.Properties[name] = property
		}
	}
	if s.Items != nil && s.Items.Schema != nil {
		keepUnknown(s.Items.Schema, false)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		keepUnknown(s.AdditionalProperties.Schema, false)
	}
}

// bridge returns the CRD under which objects are rewritten, or nil if the live
// one will do.
func (r *route) bridge() *crd {
	i := newInterim(r.live, !r.inPlace)
	if r.rewritesUnder() == r.next {
		i.define(versionOf(r.next.crd, r.target))
		i.Spec.PreserveUnknownFields = r.next.Spec.PreserveUnknownFields
	}
	i.store(r.target)
	i.serve(r.target)
	r.graft(i)
	if r.switchesConversion && r.dropsWebhook() {
		i.convertAs(r.next)
		// Without the webhook, a write at any other version would lose values.
		for at, v := range i.Spec.Versions {
			i.Spec.Versions[at].Served = v.Name == r.target || r.live.stores(v.Name)
		}
	}
	return i.done()
}

// nextKeepsMore reports whether next's schema for the target has room for stored
// fields that the live one would prune in the rewrite.
func (r *route) nextKeepsMore() bool {
	return r.next.has(r.target) && slices.ContainsFunc(r.conversions, func(c conversion) bool {
		if c.webhook || c.to != r.target {
			return false
		}
		from := r.live.schemas[c.from].Structural
		later := removedFields(from, r.next.schemas[c.to].Structural)
		return slices.ContainsFunc(removedFields(from, r.live.schemas[c.to].Structural),
			func(field string) bool { return !slices.Contains(later, field) })
	})
}

// withNextVersions returns the live CRD with next's versions and conversion.
func (r *route) withNextVersions() *interim {
	i := newInterim(r.live, true)
	i.convertAs(r.next)
	i.Spec.Versions = r.next.DeepCopy().Spec.Versions
	i.Spec.PreserveUnknownFields = r.next.Spec.PreserveUnknownFields
	return i
}

// forDryRun returns a CRD that the server accepts now only if it will accept next
// after the migration.
func (r *route) forDryRun() *crd {
	i := r.withNextVersions()
	for _, name := range r.dropped {
		i.define(versionOf(r.live.crd, name))
	}
	return i.crd
}
