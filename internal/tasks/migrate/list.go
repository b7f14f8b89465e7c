package migrate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// pageSize bounds memory: one page is held at a time.
const pageSize = 250

// errTorn asks for a page to be read again.
var errTorn = errors.New("objects changed while they were read")

// pages calls page until it returns no continue token. When a token expires,
// the list goes on from the same key in the present.
func pages(page func(metav1.ListOptions) (next string, err error)) error {
	options := metav1.ListOptions{Limit: pageSize}
	for failures := 0; ; {
		next, err := page(options)
		var status apierrors.APIStatus
		switch {
		case err == nil && next == "":
			return nil
		case err == nil:
			options.Continue, failures = next, 0
			continue
		case apierrors.IsResourceExpired(err) && errors.As(err, &status):
			if token := status.Status().Continue; token != "" {
				options.Continue = token
			}
		case !errors.Is(err, errTorn):
			return err
		}
		if failures++; failures == 10 {
			return problem.Waitf("waits for a steady list of its objects: %w", err)
		}
	}
}

// metadata visits the metadata of every object, a page at a time.
func (l *lane) metadata(ctx context.Context, version string, visit func([]metav1.PartialObjectMetadata) error) error {
	return pages(func(options metav1.ListOptions) (string, error) {
		var list *metav1.PartialObjectMetadataList
		err := l.do(ctx, func() (err error) {
			list, err = l.Metadata.Resource(l.expect.resource(version)).List(ctx, options)
			return err
		})
		if err != nil {
			return "", explainList(err)
		}
		return list.Continue, visit(list.Items)
	})
}

// errUnreadable means that etcd holds an object at a version which the CRD lacks.
var errUnreadable = errors.New("an object is stored at a version that the CRD no longer has")

func explainList(err error) error {
	switch {
	case problem.Waiting(err):
		return err
	case conversionFailed(err):
		return problem.Waitf("waits for its conversion webhook: %w", err)
	case strings.Contains(err.Error(), "invalid group/version"):
		// The cause is not wrapped: it is a 500, but trying again will not help.
		return problem.Hint(fmt.Errorf("%w: %s", errUnreadable, err.Error()),
			"put that version back in the CRD's spec.versions, then run evenkeel migrate")
	case apierrors.IsForbidden(err):
		return problem.Hint(fmt.Errorf("reading its objects: %w", err),
			"this change to the CRD takes the rights to get, list and patch its objects in every namespace")
	}
	return fmt.Errorf("reading its objects: %w", err)
}

func conversionFailed(err error) bool { return strings.Contains(err.Error(), "conversion webhook for") }

// nameOf is how messages name one of the CRD's objects.
func nameOf(o metav1.Object) string {
	return strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")
}
