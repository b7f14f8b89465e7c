package certs

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// schedule turns a decided step into the request's outcome, with a Task if
// anything is to be written.
func (s *step) schedule(ctx context.Context) error {
	r := s.request
	rec := s.record
	r.leaf = s.leaf
	r.trust = rec.trust().PEM()
	if s.newCA {
		r.trust = append(r.trust, pendingCA...)
	}
	if s.reissue && !s.underPrevious && rec.switchedAt.IsZero() && (len(rec.previous) > 0 || s.newCA && rec.anchor != nil) {
		s.markSwitched = true
	}
	var err error
	if r.reissued, err = s.replaces(ctx); err != nil {
		return err
	}
	owner, err := s.owner(ctx)
	if err != nil {
		return err
	}
	var writes []object.ID
	if s.newCA || s.reissue || !same(s.leaf.stored, s.servingSecret(rec, owner)) {
		writes = append(writes, r.secret)
	}
	recordChanges := s.newCA || !same(rec.stored, rec.secret())
	if recordChanges || s.markTrusted || s.markSwitched || s.markReplaced {
		writes = append(writes, rec.id)
	}
	if len(writes) == 0 {
		return nil
	}
	var sets *task.Field
	if s.onlyRepairs() {
		sets = secretField(r, s.leaf.stored, s.servingSecret(rec, owner))
	}
	s.describe()
	if _, inGit := s.secrets[r.issuer]; inGit {
		s.needs = append(s.needs, task.Need{Object: r.issuer})
	}
	r.holdsPods = s.reissue || !s.leaf.ours()
	r.holdsCallers = s.leaf.empty() || rec.stored == nil || !bytes.Equal(r.trust, storedTrust(rec.stored))
	if r.holdsCallers {
		// The callers wait for this task, so it cannot wait for them.
		s.markTrusted = false
		s.needs = slices.DeleteFunc(s.needs, func(n task.Need) bool { return n.Object != r.issuer })
	}
	r.task = s.add(task.Task{
		Object: r.secret, Summary: s.summary, Done: s.done, Details: s.details, Writes: writes, Needs: s.needs, Sets: sets,
		Run: work(func(ctx context.Context) error { return s.run(ctx, *rec, owner) }),
	})
	return nil
}

// onlyRepairs reports whether the step neither issues nor moves a rotation on.
// It must be called before describe, while only those have a summary.
func (s *step) onlyRepairs() bool {
	return s.summary == "" && !s.markSwitched
}

// describe completes the words for the step.
func (s *step) describe() {
	switch {
	case s.reissue:
		s.details = append(s.details, "for "+strings.Join(s.profile().Names(), ", "))
		if s.newCA {
			s.details = append(s.details, "with a new CA in "+s.record.id.String())
		}
	case s.summary != "":
	case !s.leaf.ours():
		s.say("keeps its certificate, which evenkeel looks after from now on", "certificate adopted")
	case s.record.stored == nil:
		s.say("keeps its certificate, although its CA's key is lost", "certificate kept, although its CA's key is lost",
			s.record.id.String()+" is missing; a new CA is rotated in when the certificate is due")
	default:
		s.say("has its records brought up to date; the certificate stays", "records updated")
	}
}

// replaces reports whether the step's new leaf follows one that pods may hold.
func (s *step) replaces(ctx context.Context) (bool, error) {
	if !s.reissue || !s.leaf.empty() || len(s.record.previous) > 0 {
		return s.reissue, nil
	}
	if s.record.stored == nil {
		return false, nil
	}
	// The Secret was deleted, unless its first issue was cut short.
	live, _, err := s.liveWorkloads(ctx, s.request.secret)
	return len(live) > 0, err
}

// owner returns the bundle that the Secret is to be listed under. It changes
// only with the Service, so that two bundles which share a Secret do not fight.
func (s *step) owner(ctx context.Context) (string, error) {
	owner := s.leaf.annotation(bundleAnnotation)
	if owner == "" || owner == s.Bundle || s.leaf.pair == nil {
		return s.Bundle, nil
	}
	services := s.request.services
	if len(services) == 0 || services[0].Name != s.leaf.pair.Cert().Subject.CommonName {
		return owner, nil
	}
	live, err := s.getIfAllowed(ctx, services[0])
	if live != nil && live.GetLabels()[object.BundleLabel] == s.Bundle {
		return s.Bundle, nil
	}
	return owner, err
}

// profile is what a new leaf says. In a Secret that another bundle asked for
// too, it keeps that bundle's names, or each would reissue in turn for ever.
func (s *step) profile() pki.Profile {
	profile := s.request.profile
	profile.DNSNames = union(profile.DNSNames, s.request.optionalNames...)
	if owner := s.leaf.annotation(bundleAnnotation); s.leaf.pair != nil && owner != "" && owner != s.Bundle && s.mismatch == "" {
		old := s.leaf.pair.Cert()
		profile.DNSNames = union(profile.DNSNames, old.DNSNames...)
		profile.Subject.CommonName = old.Subject.CommonName
	}
	return profile
}

// servingSecret returns the serving Secret as it is to be, but for a new leaf.
func (s *step) servingSecret(rec *record, owner string) *corev1.Secret {
	next := claim(s.request, s.leaf.stored, stateServing)
	next.Data[caCertKey] = rec.trust().PEM()
	next.Annotations[bundleAnnotation] = owner
	if !s.leaf.ours() && s.leaf.pair != nil {
		next.Annotations[firstAnnotation] = s.leaf.pair.Serial()
		delete(next.Annotations, issuedAnnotation)
	}
	return next
}

// run writes the record, then the leaf, then what it saw. Stopped anywhere, it
// leaves a state from which decide carries on. It works on a copy of the
// record, so that it can be repeated.
func (s *step) run(ctx context.Context, rec record, owner string) error {
	if s.newCA {
		if err := rec.newCA(pki.KeyFor(s.request.profile.Signature), s.Options.CAValidity, s.Now); err != nil {
			return err
		}
	}
	if err := s.saveRecord(ctx, &rec); err != nil {
		return err
	}
	next := s.servingSecret(&rec, owner)
	if s.reissue {
		signer := rec.signer
		if s.underPrevious {
			signer = rec.previousSigner
		} else if s.authority != nil {
			signer = s.authority.signer
		}
		pair, err := s.issue(s.request, next, s.profile(), s.key, signer)
		if err != nil {
			return err
		}
		if !s.request.reissued {
			next.Annotations[firstAnnotation] = pair.Serial()
		}
	}
	if !same(s.leaf.stored, next) {
		if _, err := s.save(ctx, next); err != nil {
			return err
		}
	}
	return s.mark(ctx, &rec)
}

// mark records the times from which waits are counted.
func (s *step) mark(ctx context.Context, rec *record) error {
	if s.markTrusted {
		behind, _, err := s.lagging(ctx, s.Cluster, s.leaf, rec)
		if err != nil {
			return err
		}
		if len(behind) > 0 {
			return problem.Waitf("%s", waitsForCallers(behind))
		}
		rec.trustedAt = s.clock()
	}
	if s.markSwitched && len(rec.previous) > 0 {
		rec.switchedAt = s.clock()
		rec.previousSigner = nil
	}
	if s.markReplaced {
		rec.replacedAt = append(replacements.Recent(rec.replacedAt, s.Now), s.clock())
	}
	if same(rec.stored, rec.secret()) {
		return nil
	}
	return s.saveRecord(ctx, rec)
}

// saveRecord stores rec. If there is nothing to store, it still makes sure that
// the record which the plan was made from is the present one.
func (s *step) saveRecord(ctx context.Context, rec *record) (err error) {
	if next := rec.secret(); !same(rec.stored, next) {
		rec.stored, err = s.save(ctx, next)
		return err
	}
	live, err := s.Cluster.Core.Secrets(rec.id.Namespace).Get(ctx, rec.id.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && live.ResourceVersion != rec.stored.ResourceVersion {
		return overtaken(rec.id)
	}
	return err
}

// save creates a Secret, or updates the very version that was read. Of two
// racing writers one loses, and plans again from what the other wrote.
func (p *planner) save(ctx context.Context, s *corev1.Secret) (saved *corev1.Secret, err error) {
	id := secretID(s.Namespace, s.Name)
	secrets := p.Cluster.Core.Secrets(s.Namespace)
	if s.ResourceVersion == "" {
		saved, err = secrets.Create(ctx, s, metav1.CreateOptions{FieldManager: object.StateManager})
		if apierrors.IsNotFound(err) {
			return nil, problem.Waitf("waits for %s", object.NewID(object.Namespace, "", s.Namespace))
		}
	} else {
		saved, err = secrets.Update(ctx, s, metav1.UpdateOptions{FieldManager: object.StateManager})
	}
	switch {
	case apierrors.IsAlreadyExists(err), apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return nil, overtaken(id)
	case err != nil:
		return nil, fmt.Errorf("writing %s: %w", id, err)
	}
	return saved, nil
}

// overtaken is the wait after someone else has written what a task was planned from.
func overtaken(id object.ID) error {
	return problem.Waitf("waits to read %s again, which has just changed", id)
}

func same(stored, next *corev1.Secret) bool {
	return stored != nil && equality.Semantic.DeepEqual(stored, next)
}
