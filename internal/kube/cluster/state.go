package cluster

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// CreateState calls create, which creates an object in the state namespace. If
// that namespace is missing, it is made and create is called again.
func (c *Cluster) CreateState(ctx context.Context, create func() error) error {
	if err := create(); !apierrors.IsNotFound(err) {
		return err
	}
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.StateNamespace}}
	_, err := c.State.Core.Namespaces().Create(ctx, ns, metav1.CreateOptions{FieldManager: object.StateManager})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return problem.Hint(fmt.Errorf("creating the state namespace %s: %w", c.StateNamespace, err),
			"create it, or name a namespace that exists with --state-namespace")
	}
	return create()
}

// StateMeta returns the metadata of an object that evenkeel stores for itself:
// what it is, and the version of its format.
func StateMeta(namespace, name, what string, format int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:   namespace,
		Name:        name,
		Labels:      map[string]string{object.StateLabel: what},
		Annotations: map[string]string{object.FormatAnnotation: strconv.Itoa(format)},
	}
}

// CheckFormat refuses a stored object whose format is not one from 1 to newest.
func CheckFormat(id object.ID, stored metav1.Object, newest int) error {
	text := stored.GetAnnotations()[object.FormatAnnotation]
	format, err := strconv.Atoi(text)
	switch {
	case err != nil || format < 1:
		return problem.Hint(fmt.Errorf("%s: not in a format of evenkeel's: %s is %q", id, object.FormatAnnotation, text),
			"restore the annotation, or move the object away if something else made it")
	case format > newest:
		return problem.Hint(fmt.Errorf("%s: stored in format %d by a newer evenkeel; this one reads up to format %d", id, format, newest),
			"upgrade evenkeel")
	}
	return nil
}
