package release

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Reader answers the questions that rendering a bundle's chart has for a
// cluster. It writes nothing. It tries a failed request again for a moment, and then
// returns chart.ErrUnavailable, so that the whole render is made again later.
type Reader struct {
	Cluster *cluster.Cluster
	Bundle  string
	// Hide turns a Secret that may not be read into chart.ErrHidden, for a render
	// that is only to be shown.
	Hide bool
}

// Capabilities returns what the cluster runs and serves.
func (r Reader) Capabilities(ctx context.Context) (chart.Capabilities, error) {
	return retried(ctx, func(ctx context.Context) (chart.Capabilities, error) {
		info, err := r.Cluster.Discovery.ServerVersionWithContext(ctx)
		if err != nil {
			return chart.Capabilities{}, fmt.Errorf("reading the cluster's version: %w", err)
		}
		resources, err := r.Cluster.Resources(ctx)
		caps := chart.Capabilities{KubeVersion: info.GitVersion, Unreadable: r.Cluster.Unreadable()}
		for _, resource := range resources {
			caps.Served = append(caps.Served, resource.GroupVersion().WithKind(resource.Kind))
		}
		return caps, err
	})
}

// Lookup returns an object or a list, which is empty if there is no such thing.
func (r Reader) Lookup(ctx context.Context, q chart.Query) (object.Map, error) {
	found, err := retried(ctx, func(ctx context.Context) (object.Map, error) { return r.lookup(ctx, q) })
	switch {
	case err == nil:
		return found, nil
	case cluster.IgnoreAbsent(err) == nil:
		return object.Map{}, nil
	case q.Kind == object.Secret.Kind:
		return nil, r.hidden(err)
	}
	return nil, err
}

func (r Reader) lookup(ctx context.Context, q chart.Query) (object.Map, error) {
	kind := schema.FromAPIVersionAndKind(q.APIVersion, q.Kind)
	resource, err := r.Cluster.Resource(ctx, kind.GroupKind(), kind.Version)
	if errors.Is(err, cluster.ErrUnreadable) {
		// Not worth waiting for here: the whole render is tried again later.
		return nil, errors.New(err.Error())
	}
	if err != nil {
		return nil, err
	}
	client := r.Cluster.Client(resource, q.Namespace)
	if q.Name == "" {
		list, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		return list.UnstructuredContent(), nil
	}
	u, err := client.Get(ctx, q.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return u.Object, nil
}

// Values returns the chart's stored generated values.
func (r Reader) Values(ctx context.Context) (chart.Values, error) {
	values, err := retried(ctx, func(ctx context.Context) (chart.Values, error) { return loadValues(ctx, r.Cluster, r.Bundle) })
	return values, r.hidden(err)
}

// FormerValues returns the generated values of the bundle that has applied the
// given objects. It takes the right to read that bundle's Secret, or else one
// tenant could have the passwords of another by naming its objects.
func (r Reader) FormerValues(ctx context.Context, holders []object.ID) (chart.Values, error) {
	parts, err := r.find(ctx, holders)
	former := formerBundle(parts, r.Bundle)
	if err != nil || former == "" {
		return chart.Values{}, err
	}
	secret, err := retried(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return r.Cluster.Get(ctx, ValuesID(r.Cluster, former))
	})
	if apierrors.IsForbidden(err) || err == nil && secret == nil {
		return chart.Values{}, nil
	}
	if err != nil {
		return chart.Values{}, fmt.Errorf("reading the generated values of bundle %s: %w", former, err)
	}
	values, err := retried(ctx, func(ctx context.Context) (chart.Values, error) { return loadValues(ctx, r.Cluster, former) })
	if err != nil || len(values.Data) == 0 {
		return chart.Values{}, err
	}
	return chart.Values{Secret: values.Secret, Data: values.Data, Key: values.Key, From: former}, nil
}

func (r Reader) hidden(err error) error {
	if r.Hide && apierrors.IsForbidden(err) {
		return fmt.Errorf("%w: %w", chart.ErrHidden, err)
	}
	return err
}

func retried[T any](ctx context.Context, read func(context.Context) (T, error)) (answer T, err error) {
	err = cluster.Briefly(ctx, func(ctx context.Context) (err error) {
		answer, err = read(ctx)
		return err
	})
	if cluster.Transient(err) {
		err = fmt.Errorf("%w: %w", chart.ErrUnavailable, err)
	}
	return answer, err
}
