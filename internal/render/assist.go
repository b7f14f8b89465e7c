package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

// neededKinds are those that certificates and migrations are worked out from.
var neededKinds = []string{
	object.CRD.Kind, object.Service.Kind, object.APIService.Kind, object.MutatingWebhooks.Kind, object.ValidatingWebhooks.Kind,
}

func needed(kind string) bool { return slices.Contains(neededKinds, kind) }

var mentionsNeeded = regexp.MustCompile(`(?i)\bkind["']?\s*:\s*["']?(` + strings.Join(neededKinds, "|") + `)(List)?\b`)

// dispensable judges text that could not be read by the kinds that it mentions.
func dispensable(text []byte) bool { return !mentionsNeeded.Match(text) }

func (r *rendering) skip(err error, text []byte) bool {
	if !errors.Is(err, manifest.ErrEncrypted) && !dispensable(text) {
		return false
	}
	r.warnSkipped(err)
	return true
}

func (r *rendering) warnSkipped(err error) {
	r.out.Warnings = append(r.out.Warnings, "skipped "+err.Error())
}

// keepUsable drops what only the other tool can complete, unless that is needed.
func (r *rendering) keepUsable() error {
	var errs []error
	r.out.Objects = slices.DeleteFunc(r.out.Objects, func(o bundle.Object) bool {
		if o.Encrypted {
			r.warnSkipped(fmt.Errorf("%s: %s is encrypted with SOPS", o.Origin, o.ID()))
			return true
		}
		field, value := unresolved(o)
		if field == "" {
			return false
		}
		err := fmt.Errorf("%s: %s: %s is %q, which holds an unresolved variable", o.Origin, o.ID(), field, value)
		// Nothing is done for a Service that asks for no certificate.
		if o.ID().Is(object.Service) && !asksForCertificate(o) {
			r.warnSkipped(err)
		} else {
			errs = append(errs, problem.Hint(err, "write the value out: Flux substitutes variables after building, and evenkeel cannot see them"))
		}
		return true
	})
	return manifest.Join(errs)
}

func asksForCertificate(o bundle.Object) bool {
	for key := range object.MapAt(o.Object, "metadata", "annotations") {
		if strings.Contains(key, "serving-cert") {
			return true
		}
	}
	return false
}

// unresolved returns the first name of a needed object that holds a ${variable}.
func unresolved(o bundle.Object) (field, value string) {
	if !needed(o.GetKind()) {
		return "", ""
	}
	check := func(name, text string) {
		if field == "" && strings.Contains(text, "${") {
			field, value = name, text
		}
	}
	reference := func(prefix string, m object.Map, path ...string) {
		for _, key := range []string{"name", "namespace"} {
			check(prefix+strings.Join(path, ".")+"."+key, object.StringAt(object.MapAt(m, path...), key))
		}
	}
	reference("", o.Object, "metadata")
	check(object.ServingCertAnnotation, object.Annotation(o.Object, object.ServingCertAnnotation))
	reference("", o.Object, "spec", "service")
	reference("", o.Object, "spec", "conversion", "webhook", "clientConfig", "service")
	reference("", o.Object, "spec", "conversion", "webhookClientConfig", "service")
	for i, webhook := range object.MapsAt(o.Object, "webhooks") {
		reference(fmt.Sprintf("webhooks[%d].", i), webhook, "clientConfig", "service")
	}
	return field, value
}
