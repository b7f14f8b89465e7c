package release

import (
	"bytes"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

const (
	valuesFormat = 1
	digestKey    = "digest-key"
)

// ValuesID names the Secret that keeps a bundle's generated values.
func ValuesID(c *cluster.Cluster, bundle string) object.ID {
	return object.NewID(object.Secret, c.StateNamespace, "evenkeel-generated-"+bundle)
}

func loadValues(ctx context.Context, c *cluster.Cluster, bundle string) (chart.Values, error) {
	v := chart.Values{Secret: ValuesID(c, bundle)}
	secret, err := c.State.Core.Secrets(v.Secret.Namespace).Get(ctx, v.Secret.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return v, nil
	}
	if err != nil {
		return v, fmt.Errorf("reading the chart's generated values: %w", err)
	}
	v.ResourceVersion = secret.ResourceVersion
	if len(secret.Data) == 0 {
		return v, nil // An empty Secret is how a user asks for new values.
	}
	v.Data = secret.Data[chart.ValuesKey]
	v.Key = secret.Data[digestKey]
	return v, cluster.CheckFormat(v.Secret, secret, valuesFormat)
}

// SaveValues stores generated values. If the Secret has changed since they were
// read, another process has saved values of its own: that is task.ErrStale.
func SaveValues(ctx context.Context, c *cluster.Cluster, v chart.Values) error {
	secrets := c.State.Core.Secrets(v.Secret.Namespace)
	meta := cluster.StateMeta(v.Secret.Namespace, v.Secret.Name, "generated", valuesFormat)
	secret, err := secrets.Get(ctx, v.Secret.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		secret = &corev1.Secret{}
	case err != nil:
		return err
	case bytes.Equal(secret.Data[chart.ValuesKey], v.Data) && bytes.Equal(secret.Data[digestKey], v.Key):
		return nil // An earlier try succeeded, although we never heard so.
	}
	if secret.ResourceVersion != v.ResourceVersion {
		return task.ErrStale
	}
	if len(secret.Data) == 0 {
		secret.Name = meta.Name
		secret.Labels = meta.Labels
		secret.Annotations = meta.Annotations
		secret.Data = map[string][]byte{}
	}
	secret.Data[chart.ValuesKey] = v.Data
	secret.Data[digestKey] = v.Key
	if v.Stored() {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: object.StateManager})
	} else {
		err = c.CreateState(ctx, func() error {
			_, err := secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: object.StateManager})
			return err
		})
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || v.Stored() && apierrors.IsNotFound(err) {
		return task.ErrStale
	}
	return err
}

// DeleteValues removes a bundle's generated values, if it has any.
func DeleteValues(ctx context.Context, c *cluster.Cluster, bundle string) error {
	id := ValuesID(c, bundle)
	err := c.State.Core.Secrets(id.Namespace).Delete(ctx, id.Name, metav1.DeleteOptions{})
	if cluster.IgnoreAbsent(err) != nil {
		return fmt.Errorf("deleting %s: %w", id, err)
	}
	return nil
}
