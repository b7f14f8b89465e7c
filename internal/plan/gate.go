package plan

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// This file keeps a bundle from failing over what another bundle has yet to put
// in place: its rights, a quota, a policy, a webhook's new version. While the gate
// is shut, the server's refusal says nothing of how it will answer afterwards.

// askGate is Gate. When that has just opened, admission and the authoriser get
// time to see what the other bundle has written.
func (p *pass) askGate() error {
	err := p.Gate()
	// The other bundle may have been so quick that we never found the gate shut.
	quick := p.gateAskedAt != p.Siblings && p.DependencyWrote != nil && p.DependencyWrote()
	if err == nil && (p.gated || quick) {
		p.changedAt = p.now
		p.grantedAt = p.now
	}
	p.gated = err != nil
	p.gateAskedAt = p.Siblings
	return err
}

// refusedTooEarly reports whether the server has refused a change of git's that waits for the gate anyway.
func (sc *scheduler) refusedTooEarly(d *draft) bool {
	return d.Cause != Repair && fromServer(d.Err) && sc.askGate() != nil
}

// lackOfRights returns a wait in place of an error that has ended the whole plan,
// if the missing right may be on its way.
func (p *pass) lackOfRights(err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	if wait := p.askGate(); wait != nil {
		return wait
	}
	if time.Since(p.grantedAt) < grantLag {
		return problem.Waitf("waits to be tried again: %w", err)
	}
	return err
}
