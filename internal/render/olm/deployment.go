package olm

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// platformAnnotations start the keys of CSV annotations that something other
// than the operator reads from its pods.
var platformAnnotations = []string{
	"cluster-autoscaler.kubernetes.io/",
	"openshift.io/required-scc",
	"prometheus.io/",
	"sidecar.istio.io/",
	"target.workload.openshift.io/",
}

func (in *install) addDeployments() error {
	for _, unknown := range in.csv.unknown {
		in.warnf("%s: spec.install: %v is left out", in.csv, unknown)
	}
	needs := in.needs()
	for _, d := range in.csv.strategy().DeploymentSpecs {
		spec := d.Spec.DeepCopy()
		spec.RevisionHistoryLimit = cmp.Or(spec.RevisionHistoryLimit, new(int32(1)))
		in.annotate(&spec.Template)
		if b := in.backends[d.Name]; b != nil {
			mountCertificate(&spec.Template.Spec, b.secret())
		}
		id := in.local(object.Deployment, d.Name)
		if err := in.add(id, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Labels: d.Label}, Spec: *spec}); err != nil {
			return err
		}
		in.objects[id].Needs = slices.Clip(needs)
	}
	return nil
}

// annotate gives pods the annotations that are read. OLM copies all of the
// CSV's, so that a new description restarts the operator.
func (in *install) annotate(template *corev1.PodTemplateSpec) {
	read := downwardFields(&template.Spec)
	for key, value := range in.csv.Metadata.Annotations {
		wanted := slices.Contains(read, "metadata.annotations['"+key+"']") ||
			slices.ContainsFunc(platformAnnotations, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		if wanted && !metav1.HasAnnotation(template.ObjectMeta, key) {
			metav1.SetMetaDataAnnotation(&template.ObjectMeta, key, value)
		}
	}
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, "olm.operatorNamespace", in.namespace)
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, "olm.targetNamespaces", strings.Join(in.targets, ","))
}

// downwardFields returns the field paths that a pod reads through the downward API.
func downwardFields(pod *corev1.PodSpec) []string {
	var files []corev1.DownwardAPIVolumeFile
	for _, volume := range pod.Volumes {
		if volume.DownwardAPI != nil {
			files = append(files, volume.DownwardAPI.Items...)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.DownwardAPI != nil {
				files = append(files, source.DownwardAPI.Items...)
			}
		}
	}
	var paths []string
	for _, file := range files {
		if file.FieldRef != nil {
			paths = append(paths, file.FieldRef.FieldPath)
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, env := range container.Env {
			if env.ValueFrom != nil && env.ValueFrom.FieldRef != nil {
				paths = append(paths, env.ValueFrom.FieldRef.FieldPath)
			}
		}
	}
	return paths
}
