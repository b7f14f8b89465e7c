package inventory

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const keyName = "evenkeel-digest-key"

// Key makes digests. Those of secret content take a Key from LoadKey, because
// anyone who can read a plain hash of a password can test guesses against it.
// The nil Key is for everything else.
type Key []byte

// Digest returns a short digest of a JSON value.
func (k Key) Digest(v any) string {
	h := hmac.New(sha256.New, k)
	if err := json.NewEncoder(h).Encode(v); err != nil {
		// Only NaN and the like get here. No two such digests may match.
		return rand.Text()
	}
	return base64.RawURLEncoding.EncodeToString(h.Sum(nil)[:15])
}

// LoadKey reads the state namespace's Key, and stores a new one if there is
// none. With readOnly it stores nothing: where the Key is missing or may not be
// read, it returns one that matches no digest. Losing the Key loses nothing: it
// costs one dry run for each Secret.
func LoadKey(ctx context.Context, c *cluster.Cluster, readOnly bool) (Key, error) {
	secrets := c.State.Core.Secrets(c.StateNamespace)
	fresh := &corev1.Secret{
		ObjectMeta: cluster.StateMeta(c.StateNamespace, keyName, "digest-key", format),
		Data:       map[string][]byte{"key": []byte(rand.Text())},
	}
	secret, err := secrets.Get(ctx, keyName, metav1.GetOptions{})
	switch {
	case readOnly && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
		return fresh.Data["key"], nil
	case apierrors.IsNotFound(err):
		err = c.CreateState(ctx, func() (err error) {
			secret, err = secrets.Create(ctx, fresh, metav1.CreateOptions{FieldManager: object.StateManager})
			return err
		})
		if apierrors.IsAlreadyExists(err) {
			secret, err = secrets.Get(ctx, keyName, metav1.GetOptions{})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the digest key: %w", err)
	}
	id := object.NewID(object.Secret, c.StateNamespace, keyName)
	if err := cluster.CheckFormat(id, secret, format); err != nil {
		return nil, err
	}
	if len(secret.Data["key"]) == 0 {
		return nil, fmt.Errorf("%s holds no key: delete it, and the next sync makes another", id)
	}
	return secret.Data["key"], nil
}
