package certs

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// errNoIssuer means that an Issuer's Secret is absent, or is about to change.
var errNoIssuer = errors.New("the issuer's CA is not there yet")

// authority is the CA behind a CA Issuer.
type authority struct {
	signer *pki.Pair
	anchor *x509.Certificate
}

// planRoots looks after the self-signed Certificates that CA Issuers sign with.
// A root is simply replaced when due: each leaf under it sees that its issuer
// has changed, and moves over in the usual steps.
func (p *planner) planRoots(ctx context.Context) error {
	for _, r := range p.roots {
		if err := p.planRequest(ctx, r, p.planRoot); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) planRoot(ctx context.Context, r *request) error {
	stored, err := readSecret(ctx, p.Reader, r.secret)
	if err != nil {
		return err
	}
	if err := checkWritable(r.secret, stored); err != nil {
		return err
	}
	next := claim(r, stored, stateRoot)
	if len(next.Data[corev1.TLSCertKey]) == 0 {
		return p.issueRoot(r, next, nil)
	}
	ca, err := pki.ParseCA(next.Data[corev1.TLSCertKey], next.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return refusal{damaged(r.secret, err)}
	}
	window := r.renewBefore
	if !ours(stored) || stored.Annotations[issuedAnnotation] == "" {
		window = inheritedWindow(ca.Cert(), window)
	}
	if reason := p.outdated(r, stored, ca, nil); reason != "" {
		return p.issueRoot(r, next, ca, reason)
	}
	if stored.Annotations[rotateAnnotation] != "" || p.due(ca.Expires().Add(-window)) {
		return p.issueRoot(r, next, ca)
	}
	r.trust = pki.Pool{ca.Cert()}.PEM()
	if !same(stored, next) {
		p.adoptRoot(r, stored, next)
	}
	return nil
}

// adoptRoot adds the task that writes next, which has the CA that is stored.
func (p *planner) adoptRoot(r *request, stored, next *corev1.Secret) {
	r.task = p.add(task.Task{
		Object:  r.secret,
		Summary: "keeps its CA, which evenkeel looks after from now on",
		Done:    "CA adopted",
		Writes:  []object.ID{r.secret},
		Sets:    secretField(r, stored, next),
		Run: work(func(ctx context.Context) error {
			_, err := p.save(ctx, next.DeepCopy())
			return err
		}),
	})
}

// issueRoot adds the task that writes secret with a new CA in place of old, which may be nil.
func (p *planner) issueRoot(r *request, secret *corev1.Secret, old *pki.Pair, details ...string) error {
	key, err := r.keptKey(secret)
	if err != nil {
		return err
	}
	profile := r.profile
	// Old and new are trusted side by side, so their subjects must differ. With
	// one key they must not, so that what the old one signed stays valid.
	serial := rand.Text()[:8]
	summary := "gets a new CA"
	done := "CA issued"
	if key != nil && old != nil {
		serial = old.Cert().Subject.SerialNumber
		summary = "gets a new certificate for its CA"
		done = "CA renewed with the same key"
		details = append(details, "the key stays, since "+r.certificate.String()+" says rotationPolicy: Never")
	}
	profile.Subject.SerialNumber = cmp.Or(profile.Subject.SerialNumber, serial)
	r.trust = []byte(pendingCA)
	r.reissued = true
	r.holdsCallers = true
	r.holdsPods = true
	r.task = p.add(task.Task{
		Object:  r.secret,
		Summary: summary,
		Done:    done,
		Details: details,
		Writes:  []object.ID{r.secret},
		Run: work(func(ctx context.Context) error {
			next := secret.DeepCopy()
			ca, err := p.issue(r, next, profile, key, nil)
			if err != nil {
				return err
			}
			next.Data[caCertKey] = ca.Chain.PEM()
			delete(next.Annotations, rotateAnnotation)
			_, err = p.save(ctx, next)
			return err
		}),
	})
	return nil
}

// fill puts a new certificate into a Secret.
func (p *planner) fill(s *corev1.Secret, pair *pki.Pair) {
	s.Data[corev1.TLSCertKey] = pair.Chain.PEM()
	s.Data[corev1.TLSPrivateKeyKey] = pair.KeyPEM
	delete(s.Data, olmCAKey)
	metav1.SetMetaDataAnnotation(&s.ObjectMeta, issuedAnnotation, formatTime(p.clock()))
}

// readAuthority loads an Issuer's CA.
func (p *planner) readAuthority(ctx context.Context, id object.ID) (*authority, error) {
	root := find(p.roots, func(r *request) bool { return r.secret == id })
	if root != nil && (root.reissued || root.frozen) {
		return nil, errNoIssuer
	}
	s, err := p.intendedSecret(ctx, id)
	if err != nil {
		return nil, err
	}
	if s == nil {
		return nil, errNoIssuer
	}
	signer, err := pki.ParseCA(s.Data[corev1.TLSCertKey], s.Data[corev1.TLSPrivateKeyKey])
	if err == nil && !p.Now.Before(signer.Expires()) {
		err = fmt.Errorf("it expired on %s", day(signer.Expires()))
	}
	if err != nil {
		return nil, refusal{problem.Hint(fmt.Errorf("%s: a CA Issuer cannot sign with it: %w", id, err),
			"put a CA's certificate and key into its tls.crt and tls.key")}
	}
	anchor := pki.ParsePool(s.Data[caCertKey]).With(signer.Chain...).Anchor(signer.Chain)
	return &authority{signer, anchor}, nil
}

// intendedSecret returns a Secret as git has it, or else as the cluster does.
func (p *planner) intendedSecret(ctx context.Context, id object.ID) (*corev1.Secret, error) {
	inGit, ok := p.secrets[id]
	if !ok || inGit.Encrypted || object.At(inGit.Object, "data") == nil && object.At(inGit.Object, "stringData") == nil {
		return readSecret(ctx, p.Reader, id)
	}
	s, err := toSecret(inGit.Unstructured)
	if err != nil {
		return nil, refusal{err}
	}
	if s.Data == nil {
		s.Data = map[string][]byte{}
	}
	for key, value := range s.StringData {
		s.Data[key] = []byte(value)
	}
	return s, nil
}

// awaitIssuer plans a request whose CA is not there yet.
func (p *planner) awaitIssuer(r *request, leaf *serving) {
	if root := find(p.roots, func(root *request) bool { return root.secret == r.issuer }); root != nil && root.frozen {
		// The root's refusal, if it has one, holds this request's dependants too.
		r.frozen = true
		r.task = root.task
		r.holdsCallers = root.task != nil
		r.holdsPods = root.task != nil
		return
	}
	r.leaf = leaf
	r.trust = append(pki.ParsePool(leaf.data(caCertKey)).PEM(), pendingCA...)
	r.holdsCallers = true
	r.holdsPods = leaf.pair == nil
	r.task = p.add(task.Task{
		Object:  r.secret,
		Summary: "gets a certificate from the CA in " + r.issuer.String(),
		Writes:  []object.ID{r.secret, recordID(r.secret)},
		Needs:   []task.Need{{Object: r.issuer}},
		Run: work(func(context.Context) error {
			return problem.Waitf("waits for the CA in %s", r.issuer)
		}),
	})
}
