package chunked

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Kind is the kind of the objects that hold chunks, by the name of its resource.
type Kind string

const (
	// ConfigMaps are for data that holds no secret.
	ConfigMaps Kind = "configmaps"
	// ImmutableSecrets are for secret data whose head is never replaced.
	ImmutableSecrets Kind = "secrets"
)

// client is the part of client-go's ConfigMapInterface that a Store uses.
type client interface {
	Get(context.Context, string, metav1.GetOptions) (*Object, error)
	Create(context.Context, *Object, metav1.CreateOptions) (*Object, error)
	Update(context.Context, *Object, metav1.UpdateOptions) (*Object, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

func (s Store) client() client {
	c := s.Cluster
	if s.Kind == ImmutableSecrets {
		return secretClient{c.State.Core.Secrets(c.StateNamespace)}
	}
	return c.State.Core.ConfigMaps(c.StateNamespace)
}

// Get reads one object, a head or a further chunk.
func (s Store) Get(ctx context.Context, name string) (*Object, error) {
	return s.client().Get(ctx, name, metav1.GetOptions{})
}

// List returns the metadata of the objects of the Store's Kind that a label selector matches.
func (s Store) List(ctx context.Context, selector string) ([]metav1.PartialObjectMetadata, error) {
	resource := corev1.SchemeGroupVersion.WithResource(string(s.Kind))
	list, err := s.Cluster.State.Metadata.Resource(resource).Namespace(s.Cluster.StateNamespace).
		List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// ID returns the identity of one of the Store's objects.
func (s Store) ID(name string) object.ID {
	if s.Kind == ImmutableSecrets {
		return object.NewID(object.Secret, s.Cluster.StateNamespace, name)
	}
	return object.NewID(object.ConfigMap, s.Cluster.StateNamespace, name)
}

// create also creates the state namespace, if that is missing.
func (s Store) create(ctx context.Context, o *Object) (*Object, error) {
	var created *Object
	err := s.Cluster.CreateState(ctx, func() (err error) {
		created, err = s.client().Create(ctx, o, metav1.CreateOptions{FieldManager: object.StateManager})
		return err
	})
	return created, err
}

// secretClient stores Objects as immutable Secrets.
type secretClient struct{ corev1client.SecretInterface }

func (c secretClient) Get(ctx context.Context, name string, options metav1.GetOptions) (*Object, error) {
	return fromSecret(c.SecretInterface.Get(ctx, name, options))
}

func (c secretClient) Create(ctx context.Context, o *Object, options metav1.CreateOptions) (*Object, error) {
	return fromSecret(c.SecretInterface.Create(ctx, toSecret(o), options))
}

func (c secretClient) Update(ctx context.Context, o *Object, options metav1.UpdateOptions) (*Object, error) {
	return fromSecret(c.SecretInterface.Update(ctx, toSecret(o), options))
}

func toSecret(o *Object) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: o.ObjectMeta, Data: o.BinaryData, Immutable: new(true)}
}

func fromSecret(s *corev1.Secret, err error) (*Object, error) {
	if err != nil {
		return nil, err
	}
	return &Object{ObjectMeta: s.ObjectMeta, BinaryData: s.Data}, nil
}
