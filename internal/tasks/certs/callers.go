package certs

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// callerKinds are the kinds that have the API server call a Service.
var callerKinds = []schema.GroupKind{object.ValidatingWebhooks, object.MutatingWebhooks, object.CRD, object.APIService}

// endpoint is one place in a caller that has a caBundle.
type endpoint struct {
	// config is that place itself, not a copy, and pointer its JSON pointer.
	config  object.Map
	pointer string
	// path is the same place as an ignore rule spells it.
	path string
}

// endpoints returns the places in a caller, which may be nil, that name a host.
func endpoints(u *unstructured.Unstructured) []endpoint {
	if u == nil {
		return nil
	}
	var all []endpoint
	switch id := object.IDOf(u); {
	case id.IsWebhooks():
		for i, webhook := range object.MapsAt(u.Object, "webhooks") {
			all = append(all, endpoint{
				config:  object.MapAt(webhook, "clientConfig"),
				pointer: fmt.Sprintf("/webhooks/%d/clientConfig", i),
				path:    fmt.Sprintf("webhooks[name=%q].clientConfig", object.StringAt(webhook, "name")),
			})
		}
	case id.Is(object.CRD):
		all = append(all, endpoint{
			config:  object.MapAt(u.Object, "spec", "conversion", "webhook", "clientConfig"),
			pointer: "/spec/conversion/webhook/clientConfig",
			path:    "spec.conversion.webhook.clientConfig",
		})
	case id.Is(object.APIService):
		all = append(all, endpoint{config: object.MapAt(u.Object, "spec"), pointer: "/spec", path: "spec"})
	}
	return slices.DeleteFunc(all, func(e endpoint) bool { return e.host() == "" })
}

// service returns the Service that is called; it has no name if a URL is.
func (e endpoint) service() object.ID {
	return object.NewID(object.Service, object.StringAt(e.config, "service", "namespace"), object.StringAt(e.config, "service", "name"))
}

// host is the name that the certificate must have.
func (e endpoint) host() string {
	if service := e.service(); service.Name != "" {
		return serviceHost(service)
	}
	if u, err := url.Parse(object.StringAt(e.config, "url")); err == nil {
		return u.Hostname()
	}
	return ""
}

func (e endpoint) caBundle() []byte {
	text, _ := base64.StdEncoding.DecodeString(object.StringAt(e.config, "caBundle"))
	return text
}

func (e endpoint) caBundlePath() fields.Pattern {
	path, _ := fields.ParsePattern(e.path + ".caBundle") // endpoints spells it, and quotes the only free part.
	return path
}

// insecure reports whether the endpoint verifies nothing, and so may have no caBundle.
func (e endpoint) insecure() bool { return e.config["insecureSkipTLSVerify"] == true }

// suppliers returns the requests whose CAs an endpoint of caller is to trust.
func (p *planner) suppliers(caller bundle.Object, e endpoint) []*request {
	if r := find(p.requests, func(r *request) bool { return slices.Contains(r.services, e.service()) }); r != nil {
		return []*request{r}
	}
	from, ok := injection(caller)
	if !ok || !p.noCertManager {
		return nil
	}
	named := func(r *request) bool { return r.certificate == from || r.secret == from }
	if r := find(p.requests, named); r != nil {
		return []*request{r}
	}
	root := find(p.roots, named)
	if root == nil {
		return nil
	}
	// Only the leaves know which earlier roots are still in use.
	leaves := slices.DeleteFunc(slices.Clone(p.requests), func(r *request) bool { return r.issuer != root.secret })
	return append(leaves, root)
}

// callersOf returns the bundle's objects that get r's CA.
func (p *planner) callersOf(r *request) []object.ID {
	var ids []object.ID
	for _, caller := range p.callers {
		if slices.ContainsFunc(endpoints(caller.Unstructured), func(e endpoint) bool { return slices.Contains(p.suppliers(caller, e), r) }) {
			ids = append(ids, caller.ID())
		}
	}
	return ids
}

// liveTrust returns the CAs by which r's live callers reach it today.
func (p *planner) liveTrust(ctx context.Context, r *request) (pki.Pool, error) {
	var texts [][]byte
	for _, caller := range p.callers {
		for _, e := range endpoints(caller.Unstructured) {
			if !slices.Contains(p.suppliers(caller, e), r) {
				continue
			}
			text, err := p.liveBundle(ctx, caller.ID(), e)
			if err != nil {
				return nil, err
			}
			texts = append(texts, text)
		}
	}
	return pki.ParsePool(texts...), nil
}

// liveBundle returns the caBundle with which a live caller calls e's host.
func (p *planner) liveBundle(ctx context.Context, caller object.ID, e endpoint) ([]byte, error) {
	live, err := p.getIfAllowed(ctx, caller)
	for _, have := range endpoints(live) {
		if text := have.caBundle(); have.host() == e.host() && len(text) > 0 {
			return text, nil
		}
	}
	return nil, err
}

// lagging returns the live callers, in whatever bundle or none, that accept
// leaf but would refuse one from rec's new CA. If some kind of caller may not
// be listed, only the bundle's are seen and denied says why.
func (p *planner) lagging(ctx context.Context, reader task.Reader, leaf *serving, rec *record) (behind []object.ID, denied, err error) {
	for _, kind := range callerKinds {
		live, forbidden, err := listOrGet(ctx, reader, kind, "", p.callers)
		if err != nil {
			return nil, nil, err
		}
		if forbidden != nil {
			denied = forbidden
		}
		for _, u := range live {
			if slices.ContainsFunc(endpoints(u), func(e endpoint) bool {
				if leaf.pair.Cert().VerifyHostname(e.host()) != nil {
					return false
				}
				trusted := pki.ParsePool(e.caBundle())
				return !trusted.Has(rec.anchor) && trusted.Anchor(leaf.pair.Chain) != nil
			}) {
				behind = append(behind, object.IDOf(u))
			}
		}
	}
	slices.SortFunc(behind, object.Compare)
	return behind, denied, nil
}

// listOrGet lists a kind. If that is forbidden it says so in denied, and reads
// those of known that are of the kind.
func listOrGet(ctx context.Context, reader task.Reader, kind schema.GroupKind, namespace string, known []bundle.Object) (live []*unstructured.Unstructured, denied, err error) {
	if live, err = reader.List(ctx, kind, namespace); !apierrors.IsForbidden(err) {
		return live, nil, err
	}
	denied = err
	for _, o := range known {
		if !o.ID().Is(kind) || o.GetNamespace() != namespace {
			continue
		}
		u, err := reader.Get(ctx, o.ID())
		if err != nil {
			return nil, nil, err
		}
		if u != nil {
			live = append(live, u)
		}
	}
	return live, denied, nil
}
