package certs

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// trustDelay lets every API server see a new caBundle before a pod needs it.
const trustDelay = time.Minute

// step is the next thing to do for one serving Secret. decide changes record
// in memory as far as it can without making a key. run makes the keys, and writes.
type step struct {
	*planner
	request *request
	leaf    *serving
	record  *record
	// authority is the CA Issuer that signs; nil if the Secret has a CA of its own.
	authority *authority

	// mismatch says how the leaf differs from its Certificate, if it does.
	mismatch string
	// key is what a new leaf is for; nil for a new key.
	key *pki.PrivateKey

	// newCA and reissue are what run makes. renewal says that age or a rotation is the reason.
	newCA, reissue, renewal bool
	// underPrevious has the outgoing CA sign, as callers may not trust the next one yet.
	underPrevious bool
	// These are the times that run records afterwards.
	markTrusted, markSwitched, markReplaced bool

	summary, done string
	details       []string
	needs         []task.Need
	// waits says what a rotation under way is waiting for.
	waits string
}

// say sets the words of the step's Task.
func (s *step) say(summary, done string, details ...string) {
	s.summary = summary
	s.done = done
	s.details = details
}

// decide chooses the one thing to do next, the most urgent first: replace a leaf
// that cannot serve, begin a rotation, switch to the new CA, follow a change in
// git, renew, drop the old CA.
func (s *step) decide(ctx context.Context) error {
	rec := s.record
	defect := s.defect()
	if pair := s.leaf.pair; pair != nil {
		s.mismatch = s.outdated(s.request, s.leaf.stored, pair, rec.trust().With(pair.Chain[1:]...))
	}
	before := rec.anchor
	reason := s.chooseCA(defect)
	switch {
	case defect != "":
		s.reissue = true
		s.renewal = s.leaf.pair != nil && s.due(s.expires())
		// A CA that is only now being retired is still rec.signer.
		outgoing := rec.previousSigner
		if s.newCA {
			outgoing = rec.signer
		}
		s.underPrevious = s.canSign(outgoing)
		if s.leaf.empty() {
			s.say("gets a certificate", "certificate issued")
		} else {
			s.say("gets a new certificate", "certificate reissued", defect)
		}
	case s.newCA || !before.Equal(rec.anchor) && s.trusting():
		s.say("begins a CA rotation", "CA rotation begun", reason, "callers trust both CAs first; the certificate stays for now")
	case s.trusting():
		return s.decideSwitch(ctx)
	case s.mismatch != "" && s.signer().Signs(s.request.profile.Signature):
		s.reissue = true
		s.say("gets a new certificate", "certificate reissued", s.mismatch)
	case s.signer() != nil && s.leaf.pair.Expires().Before(s.signer().Expires()) && s.due(s.renewAt()):
		s.renew()
	case len(rec.previous) > 0:
		return s.decideDrop(ctx)
	}
	return nil
}

// defect says why the leaf cannot serve, or "".
func (s *step) defect() string {
	pair := s.leaf.pair
	if pair == nil {
		return s.leaf.fault
	}
	anchor := s.record.trust().Anchor(pair.Chain)
	profile := s.request.profile
	if s.record.signer != nil && anchor.Equal(s.record.anchor) {
		profile.DNSNames = union(profile.DNSNames, s.request.optionalNames...)
	}
	switch lacks := profile.Lacks(pair.Cert()); {
	case anchor == nil:
		return "the certificate was signed by an unknown CA"
	case s.due(s.expires()):
		return "the certificate expired on " + day(s.expires())
	case pair.Cert().NotBefore.After(s.Now.Add(pki.Backdate)):
		return "the certificate is not valid before " + day(pair.Cert().NotBefore)
	case lacks != "":
		return "the certificate lacks " + lacks
	}
	return ""
}

// chooseCA decides which CA is to sign from now on, and returns why if that is a new one.
func (s *step) chooseCA(defect string) (reason string) {
	rec := s.record
	switch {
	case s.authority != nil:
		rec.setCA(s.request.issuer.Namespace+"/"+s.request.issuer.Name, s.authority.anchor, nil, s.Now)
		if end := s.authority.signer.Expires(); s.due(end.Add(-s.request.renewBefore)) {
			s.notef("the CA in %s expires on %s, and %s cannot outlive it", s.request.issuer, day(end), s.request.secret)
		}
		return "the CA in " + s.request.issuer.String() + " has changed"
	case rec.requested:
		reason = "it was requested"
	case rec.signer == nil && defect != "":
		reason = defect
	case rec.signer == nil && s.mismatch != "":
		reason = s.mismatch + ", and evenkeel does not have its CA's key"
	case rec.signer == nil && s.request.spec != nil && rec.issuer().Name != "":
		reason = "its issuer is no longer the CA in " + rec.issuer().String()
	case rec.signer == nil && s.due(s.renewAt()):
		reason = "the certificate expires on " + day(s.expires()) + ", and evenkeel does not have its CA's key"
	case rec.signer == nil:
		rec.source = sourceAdopted
	case !s.canSign(rec.signer):
		reason = "the CA expired on " + day(rec.anchor.NotAfter)
	case defect == "" && s.trusting() || rec.previousSigner != nil:
		// One rotation at a time.
	case !rec.signer.Signs(s.request.profile.Signature):
		reason = "the CA's key cannot make the signature " + s.request.spec.SignatureAlgorithm
	case s.due(rec.anchor.NotAfter.Add(-s.Options.CAValidity / 3)):
		reason = "the CA expires on " + day(rec.anchor.NotAfter)
	}
	s.newCA = reason != ""
	return reason
}

// decideSwitch moves the leaf to the new CA once callers have trusted it for long enough.
func (s *step) decideSwitch(ctx context.Context) error {
	rec := s.record
	// An old leaf can come back, out of a backup; the overlap then starts afresh.
	rec.switchedAt = time.Time{}
	behind, denied, err := s.lagging(ctx, s.Reader, s.leaf, rec)
	if err != nil {
		return err
	}
	delay := trustDelay
	if denied != nil {
		delay = max(delay, s.Options.Overlap)
		s.notef("%s: callers outside the bundle cannot be seen, so they get %s to trust the new CA: %v", s.request.secret, delay, denied)
	}
	coming, err := s.aboutToTrust(ctx, behind)
	if err != nil {
		return err
	}
	switch at := rec.trustedAt.Add(delay); {
	case len(behind) > 0 && !coming:
		s.waits = waitsForCallers(behind)
		if !rec.trustedAt.IsZero() {
			rec.trustedAt = time.Time{}
			s.say("has a caller that no longer trusts the new CA", "CA rotation set back")
		}
	case len(behind) > 0 || rec.trustedAt.IsZero():
		s.markTrusted = true
		for _, id := range behind {
			s.needs = append(s.needs, task.Need{Object: id})
		}
		s.say("records that its callers trust both CAs", "both CAs trusted")
		return nil
	case s.due(at):
		s.reissue = true
		s.renewal = true
		s.say("gets a certificate from the new CA", "certificate switched to the new CA")
		return nil
	default:
		s.waits = waitsForSwitch(at)
	}
	// A rotation that is stuck must not let the leaf expire.
	end := s.leaf.pair.Expires()
	if old := rec.previousSigner; s.canSign(old) && end.Before(old.Expires()) && s.due(end.Add(-s.request.renewBefore/2)) {
		s.underPrevious = true
		s.renew()
	}
	return nil
}

// aboutToTrust reports whether this very pass gives all of callers the new CA.
// The wait can then start in the same sync, which matters to a daily cron.
func (s *step) aboutToTrust(ctx context.Context, callers []object.ID) (bool, error) {
	served := s.callersOf(s.request)
	for _, id := range callers {
		if !s.applies[id] || !slices.Contains(served, id) {
			return false, nil
		}
		if live, err := s.getIfAllowed(ctx, id); live == nil || object.Paused(live.Object) {
			return false, err
		}
	}
	return true, nil
}

// decideDrop stops trusting the previous CAs once no pod can depend on them.
func (s *step) decideDrop(ctx context.Context) error {
	rec := s.record
	if rec.switchedAt.IsZero() {
		s.markSwitched = true
		return nil
	}
	if len(rec.previous.Unexpired(s.Now)) > 0 {
		if at := rec.switchedAt.Add(s.Options.Overlap); !s.due(at) {
			s.waits = "drops the old CA at the first sync after " + moment(at)
			return nil
		}
		stale, err := s.unrolled(ctx, s.leaf, rec.switchedAt)
		if err != nil {
			return err
		}
		if len(stale) > 0 {
			s.waits = waitsForPods(stale)
			return nil
		}
	}
	rec.previous = nil
	rec.previousSigner = nil
	rec.resetWaits()
	s.say("stops trusting the old CA", "old CA dropped")
	return nil
}

func (s *step) renew() {
	s.reissue = true
	s.renewal = true
	s.say("gets a new certificate", "certificate renewed", "the certificate expires on "+day(s.expires()))
}

// trusting reports whether the leaf, which must be sound, is still an old CA's.
func (s *step) trusting() bool { return s.record.trusting(s.leaf.pair) }

func (r *record) trusting(leaf *pki.Pair) bool {
	return pki.Pool{r.anchor}.Anchor(leaf.Chain) == nil && r.previous.Anchor(leaf.Chain) != nil
}

// signer is the CA that is to sign from now on; nil if its key is not ours to use.
func (s *step) signer() *pki.Pair {
	if s.authority != nil {
		return s.authority.signer
	}
	return s.record.signer
}

func (s *step) canSign(ca *pki.Pair) bool { return ca != nil && s.Now.Before(ca.Expires()) }

// expires is when the leaf stops working, through its own age or its CA's.
func (s *step) expires() time.Time {
	end := s.leaf.pair.Expires()
	if ca := s.record.trust().Anchor(s.leaf.pair.Chain); ca != nil && ca.NotAfter.Before(end) {
		return ca.NotAfter
	}
	return end
}

// renewAt is when the leaf falls due.
func (s *step) renewAt() time.Time {
	window := s.request.renewBefore
	if s.leaf.annotation(issuedAnnotation) == "" {
		window = inheritedWindow(s.leaf.pair.Cert(), window)
	}
	return s.expires().Add(-window)
}

// inheritedWindow is how long before its end someone else's certificate is
// renewed. A third of our year would condemn every 90-day one on sight.
func inheritedWindow(cert *x509.Certificate, window time.Duration) time.Duration {
	const week = 7 * 24 * time.Hour
	return min(window, max(cert.NotAfter.Sub(cert.NotBefore)/3, week))
}

func waitsForCallers(ids []object.ID) string {
	return fmt.Sprintf("waits for %s to trust the new CA, which is in the Secret's ca.crt", listed(ids))
}

func waitsForSwitch(at time.Time) string {
	return "switches the certificate at the first sync after " + moment(at)
}

func waitsForPods(ids []object.ID) string {
	return fmt.Sprintf("keeps the old CA while pods from before the switch run: %s", listed(ids))
}

func day(t time.Time) string    { return t.UTC().Format(time.DateOnly) }
func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }
