package generated

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

const (
	format    = 1
	dataKey   = "values.json"
	digestKey = "digest-key"
)

// Secret is a Store together with the Secret that it is kept in.
type Secret struct {
	*Store
	ID object.ID
	// Exists reports whether the Secret was there to be read.
	Exists bool

	cluster *cluster.Cluster
	secret  *corev1.Secret
	newKey  bool
}

// SecretID names the Secret that keeps a bundle's generated values.
func SecretID(c *cluster.Cluster, bundle string) object.ID {
	return object.NewID(object.Secret, c.StateNamespace, "evenkeel-generated-"+bundle)
}

// Load reads a bundle's generated values. It writes nothing.
func Load(ctx context.Context, c *cluster.Cluster, bundle string, now time.Time) (*Secret, error) {
	s := &Secret{ID: SecretID(c, bundle), cluster: c}
	err := cluster.Retry(ctx, func() (err error) {
		s.secret, err = c.State.Core.Secrets(s.ID.Namespace).Get(ctx, s.ID.Name, metav1.GetOptions{})
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		s.secret = &corev1.Secret{ObjectMeta: cluster.StateMeta(s.ID.Namespace, s.ID.Name, "generated", format)}
	case err != nil:
		return nil, fmt.Errorf("reading the chart's generated values: %w", err)
	case len(s.secret.Data) == 0:
		// An empty Secret is how a user asks for new values.
		s.Exists = true
		meta := cluster.StateMeta(s.ID.Namespace, s.ID.Name, "generated", format)
		s.secret.Labels, s.secret.Annotations = meta.Labels, meta.Annotations
	default:
		s.Exists = true
		if err := cluster.CheckFormat(s.ID, s.secret, format); err != nil {
			return nil, err
		}
	}
	if s.Store, err = Open(s.secret.Data[dataKey], now); err != nil {
		return nil, problem.Hint(fmt.Errorf("%s: %w", s.ID, err),
			"restore the Secret from a backup, or remove its key %s to have every value generated afresh", dataKey)
	}
	if len(s.Key()) == 0 {
		s.secret.Data, s.newKey = map[string][]byte{digestKey: []byte(rand.Text())}, true
	}
	return s, nil
}

// Key is a random key for digests of content that holds a secret.
func (s *Secret) Key() []byte { return s.secret.Data[digestKey] }

// Unsaved reports whether the cluster lacks a value or the key.
func (s *Secret) Unsaved() bool { return s.Changed() || s.newKey }

// Save writes the Secret. If it is no longer what Load read, another process
// has saved values of its own, and Save returns task.ErrStale.
func (s *Secret) Save(ctx context.Context) error {
	data, err := s.Encode()
	if err != nil {
		return err
	}
	secret, secrets := s.secret.DeepCopy(), s.cluster.State.Core.Secrets(s.ID.Namespace)
	secret.Data[dataKey] = data
	if s.Exists {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: object.StateManager})
	} else {
		err = s.cluster.CreateState(ctx, func() error {
			_, err := secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: object.StateManager})
			return err
		})
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || s.Exists && apierrors.IsNotFound(err) {
		return task.ErrStale
	}
	return err
}

// Delete removes a bundle's generated values, if it has any.
func Delete(ctx context.Context, c *cluster.Cluster, bundle string) error {
	id := SecretID(c, bundle)
	if err := cluster.IgnoreAbsent(c.State.Core.Secrets(id.Namespace).Delete(ctx, id.Name, metav1.DeleteOptions{})); err != nil {
		return fmt.Errorf("deleting %s: %w", id, err)
	}
	return nil
}
