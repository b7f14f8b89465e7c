package certs

import (
	"bytes"
	"context"
	"encoding/base64"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
)

// injectCallers puts the caBundles into the bundle's callers.
func (p *planner) injectCallers(ctx context.Context) error {
	for _, caller := range p.callers {
		injector, err := p.injector(ctx, caller)
		if err != nil {
			return err
		}
		if injector == "" {
			err = p.inject(ctx, caller)
		} else {
			err = p.cede(ctx, caller, injector)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// injector names what else injects caller's caBundle, or returns "".
func (p *planner) injector(ctx context.Context, caller bundle.Object) (string, error) {
	if serviceCAAnnotation(caller, "inject-cabundle") == "true" {
		if present, err := p.Reader.Serves(ctx, serviceCAKind); present || err != nil {
			return "OpenShift's service-ca", err
		}
	}
	if p.noCertManager || !asksCertManager(caller) {
		return "", nil
	}
	from, named := injection(caller)
	if _, inBundle := p.ceded[from]; named && !inBundle && p.callsOurs(caller) {
		// Bundles often keep the annotation of a Certificate that they no longer ship.
		if live, err := p.getIfAllowed(ctx, from); live == nil {
			return "", err
		}
	}
	return "cert-manager", nil
}

func (p *planner) callsOurs(caller bundle.Object) bool {
	return slices.ContainsFunc(endpoints(caller.Unstructured), func(e endpoint) bool { return len(p.suppliers(caller, e)) > 0 })
}

// cede leaves caller's caBundle to its injector.
func (p *planner) cede(ctx context.Context, caller bundle.Object, injector string) error {
	if p.callsOurs(caller) {
		p.notef("%s calls a Service whose certificate evenkeel issues, but asks %s for its caBundle: remove one of the two annotations",
			caller.ID(), injector)
	}
	bundles := map[string][]byte{}
	for _, e := range endpoints(caller.Unstructured) {
		kept, err := p.untilInjected(ctx, caller, e)
		if err != nil {
			return err
		}
		if _, set := e.config["caBundle"]; set || kept != nil {
			bundles[e.host()] = kept
		}
	}
	p.setBundles(caller, bundles)
	return nil
}

// untilInjected returns the caBundle to keep while a cert-manager that came
// later takes over from us. Its CRDs arrive well before its controllers act, and
// all that time pods serve our leaf.
func (p *planner) untilInjected(ctx context.Context, caller bundle.Object, e endpoint) ([]byte, error) {
	from, _ := injection(caller)
	id, ok := p.ceded[from]
	if !ok {
		return nil, nil
	}
	secret, err := readSecret(ctx, p.Reader, id)
	switch {
	case apierrors.IsForbidden(err):
		return nil, nil
	case secret == nil || secret.Labels[object.StateLabel] == "":
		return nil, err
	case ours(secret):
		p.notef("%s is no longer renewed by evenkeel, and stays trusted until cert-manager takes it over", id)
		return secret.Data[caCertKey], nil
	}
	// What we injected is in the record. Any other value is the injector's.
	stored, err := readSecret(ctx, p.Reader, recordID(id))
	if stored == nil {
		return nil, err
	}
	injected := storedTrust(stored)
	live, err := p.liveBundle(ctx, caller.ID(), e)
	if !bytes.Equal(live, injected) || slices.ContainsFunc(pki.ParsePool(secret.Data[caCertKey]), pki.ParsePool(injected).Has) {
		return nil, err
	}
	return injected, nil
}

func (p *planner) inject(ctx context.Context, caller bundle.Object) error {
	bundles := map[string][]byte{}
	for _, e := range endpoints(caller.Unstructured) {
		suppliers := p.verifying(caller, e)
		for _, r := range suppliers {
			if r.holdsCallers {
				hold(r.task, caller.ID())
			}
		}
		var trust []byte
		var err error
		switch {
		case slices.ContainsFunc(suppliers, func(r *request) bool { return r.frozen }):
			trust, err = p.liveBundle(ctx, caller.ID(), e)
		case len(suppliers) > 0:
			trust = joinTrust(suppliers)
		case p.noCertManager && !e.insecure():
			trust, err = p.outsideTrust(ctx, caller, e)
		}
		if err != nil {
			return err
		}
		if len(trust) > 0 {
			bundles[e.host()] = trust
		}
	}
	p.setBundles(caller, bundles)
	return nil
}

// verifying is suppliers, for an endpoint that can take a caBundle.
func (p *planner) verifying(caller bundle.Object, e endpoint) []*request {
	suppliers := p.suppliers(caller, e)
	if len(suppliers) > 0 && e.insecure() {
		p.notef("%s gets no caBundle while it sets insecureSkipTLSVerify", caller.ID())
		return nil
	}
	return suppliers
}

func joinTrust(requests []*request) []byte {
	if len(requests) == 1 {
		return requests[0].trust
	}
	var texts [][]byte
	for _, r := range requests {
		texts = append(texts, r.trust)
	}
	return pki.ParsePool(texts...).PEM()
}

// outsideTrust fulfils an injection annotation that names something which this
// bundle does not issue: another bundle's Certificate, or a Secret that allows it.
func (p *planner) outsideTrust(ctx context.Context, caller bundle.Object, e endpoint) ([]byte, error) {
	from, ok := injection(caller)
	if !ok {
		return nil, nil
	}
	secret, err := p.injectable(ctx, from)
	if apierrors.IsForbidden(err) {
		p.notef("%s may not be read, so the caBundle of %s was not compared", from, caller.ID())
		return p.liveBundle(ctx, caller.ID(), e)
	}
	if err != nil {
		return nil, err
	}
	if secret == nil || len(bytes.TrimSpace(secret.Data[caCertKey])) == 0 {
		p.notef("%s asks for the CA of %s, which has none to inject, and cert-manager is not installed", caller.ID(), from)
		return nil, nil
	}
	return pki.ParsePool(secret.Data[caCertKey]).PEM(), nil
}

func (p *planner) injectable(ctx context.Context, from object.ID) (*corev1.Secret, error) {
	if from.Is(object.Secret) {
		secret, err := p.intendedSecret(ctx, from)
		if secret == nil || !ours(secret) && secret.Annotations[allowInjection] != "true" {
			return nil, err
		}
		return secret, nil
	}
	secrets, err := p.Reader.List(ctx, object.Secret, from.Namespace)
	for _, u := range secrets {
		if object.Annotation(u.Object, certificateAnnotation) == from.Name {
			return toSecret(u)
		}
	}
	return nil, err
}

// setBundles sets the caBundle for each host in bundles, or removes it for nil.
func (p *planner) setBundles(caller bundle.Object, bundles map[string][]byte) {
	if len(bundles) == 0 {
		return
	}
	p.edit(caller, func(u *unstructured.Unstructured) {
		for _, e := range endpoints(u) {
			if trust, ok := bundles[e.host()]; trust != nil {
				e.config["caBundle"] = base64.StdEncoding.EncodeToString(trust)
			} else if ok {
				delete(e.config, "caBundle")
			}
		}
	})
}
