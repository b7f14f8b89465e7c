package certs

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// Rotate asks for the CA behind a serving Secret to be replaced. Only a sync
// knows the callers, so it takes every step. Asking again before the leaf has
// been switched changes nothing, and the Status is then Trusting.
func Rotate(ctx context.Context, c *cluster.Cluster, namespace, secret string) (Status, error) {
	id := secretID(namespace, secret)
	stored, err := readSecret(ctx, c, id)
	if err != nil {
		return Status{}, err
	}
	if stored == nil || !ours(stored) || stored.Labels[object.StateLabel] != stateServing {
		return Status{}, problem.Hint(fmt.Errorf("%s: not a serving Secret that evenkeel looks after", id),
			"evenkeel certs list shows those that are")
	}
	leaf := parseServing(id, stored)
	if stored, err = readSecret(ctx, c, recordID(id)); err != nil {
		return Status{}, err
	}
	status := describeLeaf(leaf, stored)
	if status.Rotation == Trusting {
		return status, nil
	}
	holder, err := keyHolder(ctx, c, id, stored)
	if err != nil {
		return Status{}, err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, rotateAnnotation, moment(time.Now()))
	_, err = c.Core.Secrets(holder.Namespace).Patch(ctx, holder.Name, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: object.StateManager})
	if err != nil {
		return Status{}, fmt.Errorf("writing %s: %w", holder, err)
	}
	status.Rotation = Requested
	return status, nil
}

// keyHolder returns the Secret whose CA signs for a serving Secret, if that CA
// is ours to replace. stored is the serving Secret's record.
func keyHolder(ctx context.Context, c *cluster.Cluster, id object.ID, stored *corev1.Secret) (object.ID, error) {
	if stored == nil {
		return id, problem.Hint(fmt.Errorf("%s is missing", recordID(id)), "sync the bundle, which makes it again, and then repeat this")
	}
	rec, err := parseRecord(stored)
	if err != nil {
		return id, err
	}
	issuer := rec.issuer()
	if issuer.Name == "" {
		return rec.id, nil
	}
	root, err := readSecret(ctx, c, issuer)
	if err == nil && (root == nil || root.Labels[object.StateLabel] != stateRoot) {
		err = problem.Hint(fmt.Errorf("%s: its CA is in %s, which evenkeel does not replace", id, issuer),
			"put a new CA into that Secret: the following syncs move over to it in the usual steps")
	}
	return issuer, err
}
