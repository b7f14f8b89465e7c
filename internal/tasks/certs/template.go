package certs

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// These list the keys that a Certificate's secretTemplate has put on its Secret,
// so that one which leaves the template leaves the Secret.
const (
	templateLabels      = "evenkeel.dev/template-labels"
	templateAnnotations = "evenkeel.dev/template-annotations"
)

// applyTemplate gives s the labels and annotations of r's secretTemplate.
func applyTemplate(r *request, s *corev1.Secret) {
	if r.spec == nil {
		return
	}
	before := s.ObjectMeta.DeepCopy()
	for key := range strings.FieldsSeq(before.Annotations[templateLabels]) {
		delete(s.Labels, key)
	}
	for key := range strings.FieldsSeq(before.Annotations[templateAnnotations]) {
		delete(s.Annotations, key)
	}
	for key, value := range r.labels {
		metav1.SetMetaDataLabel(&s.ObjectMeta, key, value)
	}
	for key, value := range r.annotations {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value)
	}
	// The lists alone are not worth a write.
	if !equality.Semantic.DeepEqual(before, &s.ObjectMeta) {
		recordTemplate(r, s)
	}
}

func recordTemplate(r *request, s *corev1.Secret) {
	if r.spec == nil {
		return
	}
	for list, template := range map[string]map[string]string{templateLabels: r.labels, templateAnnotations: r.annotations} {
		delete(s.Annotations, list)
		if len(template) > 0 {
			metav1.SetMetaDataAnnotation(&s.ObjectMeta, list, strings.Join(slices.Sorted(maps.Keys(template)), " "))
		}
	}
}

// storedMark reports whether a label or annotation is part of the stored format.
func storedMark(key string) bool {
	return slices.Contains([]string{
		object.StateLabel, object.FormatAnnotation, bundleAnnotation, certificateAnnotation, issuedAnnotation,
		firstAnnotation, rotateAnnotation, specAnnotation, templateLabels, templateAnnotations,
	}, key)
}
