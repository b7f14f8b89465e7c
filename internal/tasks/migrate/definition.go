package migrate

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/validate"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

type (
	crd        = apiextensionsv1.CustomResourceDefinition
	crdVersion = apiextensionsv1.CustomResourceDefinitionVersion
)

var crdResource = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// definition is a CRD with the server's defaults and its schemas compiled.
type definition struct {
	*crd
	schemas map[string]*validate.Schema
	mark    *mark // nil unless it is an interim CRD
}

func define(u *unstructured.Unstructured) (*definition, error) {
	d := &definition{crd: &crd{}, schemas: map[string]*validate.Schema{}}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, d.crd)
	if err != nil {
		return nil, fmt.Errorf("not a valid CRD: %w", err)
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(d.crd)
	storing := 0
	for _, v := range d.Spec.Versions {
		if d.schemas[v.Name], err = validate.Compile(u, v.Name); err != nil {
			return nil, err
		}
		if v.Storage {
			storing++
		}
	}
	if storing != 1 {
		return nil, fmt.Errorf("spec.versions has %d storage versions, and needs exactly one", storing)
	}
	d.mark, err = markOf(d.crd)
	return d, err
}

// versionOf returns c's own entry for a version, or nil.
func versionOf(c *crd, name string) *crdVersion {
	at := slices.IndexFunc(c.Spec.Versions, func(v crdVersion) bool { return v.Name == name })
	if at < 0 {
		return nil
	}
	return &c.Spec.Versions[at]
}

func (d *definition) has(version string) bool { return d.schemas[version] != nil }

func (d *definition) serves(version string) bool {
	return d.has(version) && versionOf(d.crd, version).Served
}

func (d *definition) stores(version string) bool {
	return slices.Contains(d.Status.StoredVersions, version)
}

func (d *definition) storage() string {
	return d.Spec.Versions[slices.IndexFunc(d.Spec.Versions, func(v crdVersion) bool { return v.Storage })].Name
}

func (d *definition) names() []string {
	names := make([]string, len(d.Spec.Versions))
	for i, v := range d.Spec.Versions {
		names[i] = v.Name
	}
	return names
}

// lacks returns those of versions that d does not have.
func (d *definition) lacks(versions []string) []string {
	return slices.DeleteFunc(slices.Clone(versions), d.has)
}

// readable returns a served version, preferred if that is served, or "".
func (d *definition) readable(preferred string) string {
	for _, name := range append([]string{preferred, d.storage()}, d.names()...) {
		if d.serves(name) {
			return name
		}
	}
	return ""
}

func (d *definition) hasStatus(version string) bool {
	s := versionOf(d.crd, version).Subresources
	return s != nil && s.Status != nil
}

func (d *definition) hasWebhook() bool {
	return d.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// hasOurCA reports whether evenkeel injected the conversion webhook's CA.
func (d *definition) hasOurCA() bool {
	return slices.ContainsFunc(d.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		ours := e.Manager == object.StateManager || strings.HasPrefix(e.Manager, object.ManagerPrefix)
		return ours && fields.EntryOwns(e, "spec", "conversion", "webhook", "clientConfig", "caBundle")
	})
}

func (d *definition) resource(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: d.Spec.Group, Version: version, Resource: d.Spec.Names.Plural}
}

// fingerprint identifies d's versions and their schemas.
func (d *definition) fingerprint() string {
	data, _ := json.Marshal(d.Spec.Versions) // They were decoded from JSON.
	return digest(data)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:10])
}
