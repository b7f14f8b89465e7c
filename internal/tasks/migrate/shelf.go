package migrate

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

const (
	shelfFormat = 1
	// partSize leaves room below the 1 MiB that a ConfigMap or a Secret holds.
	partSize = 768 << 10
	// maxUnpacked is far above anything that is shelved.
	maxUnpacked = 64 << 20

	crdLabel         = "evenkeel.dev/crd"
	crdAnnotation    = "evenkeel.dev/crd-name"
	partsAnnotation  = "evenkeel.dev/parts"
	digestAnnotation = "evenkeel.dev/digest"
	partKey          = "data.gz"
)

var errDamaged = errors.New("is damaged")

// shelf keeps data of any size about one CRD in the state namespace. The data
// is compressed and cut into parts. The first part is the head, which is written
// last and names the others, so data that is half written is never seen.
type shelf struct {
	*cluster.Cluster
	crd  string
	what string // the state label of heads
	// kind and resource are of the objects, and field holds their binary data.
	kind, resource, field string
}

// shelfName leaves room for suffixes within the 253 characters of a name.
func shelfName(what, crdName string) string {
	if len(crdName) > 160 {
		crdName = strings.TrimRight(crdName[:140], ".-") + "-" + digest([]byte(crdName))
	}
	return "evenkeel-" + what + "-" + crdName
}

func (s shelf) name() string { return shelfName(s.what, s.crd) }

func (s shelf) partName(sum string, n int) string { return fmt.Sprintf("%s-%s-%d", s.name(), sum, n) }

func (s shelf) client() dynamic.ResourceInterface {
	return s.State.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource(s.resource)).Namespace(s.StateNamespace)
}

// put stores data under name. It replaces the head old, or creates one if old is nil.
func (s shelf) put(ctx context.Context, name string, data []byte, old *unstructured.Unstructured) error {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if _, err := zip.Write(data); err != nil {
		return err
	}
	if err := zip.Close(); err != nil {
		return err
	}
	sum, parts := digest(packed.Bytes()), slices.Collect(slices.Chunk(packed.Bytes(), partSize))
	for n := 1; n < len(parts); n++ {
		if err := s.create(ctx, s.part(s.partName(sum, n), s.what+"-part", parts[n])); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	head := s.part(name, s.what, parts[0])
	annotations := object.MapAt(head.Object, "metadata", "annotations")
	annotations[partsAnnotation], annotations[digestAnnotation] = strconv.Itoa(len(parts)), sum
	if old == nil {
		return s.create(ctx, head)
	}
	head.SetResourceVersion(old.GetResourceVersion())
	if _, err := s.client().Update(ctx, head, metav1.UpdateOptions{FieldManager: object.StateManager}); err != nil {
		return err
	}
	if object.Annotation(old.Object, digestAnnotation) == sum {
		return nil
	}
	return s.removeParts(ctx, old)
}

func (s shelf) part(name, what string, data []byte) *unstructured.Unstructured {
	meta := cluster.StateMeta(s.StateNamespace, name, what, shelfFormat)
	meta.Labels[crdLabel], meta.Annotations[crdAnnotation] = digest([]byte(s.crd)), s.crd
	u := &unstructured.Unstructured{Object: object.Map{
		"apiVersion": "v1", "kind": s.kind,
		s.field: object.Map{partKey: base64.StdEncoding.EncodeToString(data)},
	}}
	if s.kind == object.Secret.Kind {
		u.Object["immutable"] = true
	}
	u.SetName(meta.Name)
	u.SetLabels(meta.Labels)
	u.SetAnnotations(meta.Annotations)
	return u
}

func (s shelf) create(ctx context.Context, u *unstructured.Unstructured) error {
	return s.CreateState(ctx, func() error {
		_, err := s.client().Create(ctx, u, metav1.CreateOptions{FieldManager: object.StateManager})
		return err
	})
}

// get returns the data under name and its head, or nothing if there is none.
func (s shelf) get(ctx context.Context, name string) ([]byte, *unstructured.Unstructured, error) {
	head, err := s.client().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, cluster.IgnoreAbsent(err)
	}
	id := object.IDOf(head)
	if err := cluster.CheckFormat(id, head, shelfFormat); err != nil {
		return nil, nil, err
	}
	damaged := func(cause string) error {
		return problem.Hint(fmt.Errorf("%s %w: %s", id, errDamaged, cause), "restore it from a backup of the cluster, or delete it")
	}
	var packed []byte
	sum, parts := partsOf(head)
	for n := range parts {
		part := head
		if n > 0 {
			part, err = s.client().Get(ctx, s.partName(sum, n), metav1.GetOptions{})
		}
		if apierrors.IsNotFound(err) {
			return nil, nil, damaged(s.partName(sum, n) + " is missing")
		} else if err != nil {
			return nil, nil, err
		}
		data, _ := base64.StdEncoding.DecodeString(object.StringAt(part.Object, s.field, partKey)) // The digest tells.
		packed = append(packed, data...)
	}
	if digest(packed) != sum {
		return nil, nil, damaged("its content does not match its digest")
	}
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, nil, damaged(err.Error())
	}
	data, err := io.ReadAll(io.LimitReader(zip, maxUnpacked))
	if err != nil {
		return nil, nil, damaged(err.Error())
	}
	return data, head, nil
}

func partsOf(head *unstructured.Unstructured) (sum string, parts int) {
	parts, _ = strconv.Atoi(object.Annotation(head.Object, partsAnnotation)) // No parts match no digest.
	return object.Annotation(head.Object, digestAnnotation), parts
}

// remove deletes a head and its parts, unless the head has changed.
func (s shelf) remove(ctx context.Context, head *unstructured.Unstructured) error {
	unchanged := &metav1.Preconditions{ResourceVersion: new(head.GetResourceVersion())}
	if err := s.client().Delete(ctx, head.GetName(), metav1.DeleteOptions{Preconditions: unchanged}); err != nil {
		return cluster.IgnoreAbsent(err)
	}
	return s.removeParts(ctx, head)
}

func (s shelf) removeParts(ctx context.Context, head *unstructured.Unstructured) error {
	sum, parts := partsOf(head)
	for n := 1; n < parts; n++ {
		if err := s.client().Delete(ctx, s.partName(sum, n), metav1.DeleteOptions{}); cluster.IgnoreAbsent(err) != nil {
			return err
		}
	}
	return nil
}
