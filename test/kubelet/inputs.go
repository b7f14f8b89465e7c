package kubelet

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// input is a Secret or ConfigMap that a pod names.
type input struct {
	// kind is spelt as in the kubelet's messages.
	kind, name string
	optional   *bool
	// volume is empty if the input is for variables.
	volume string
}

// withInputs returns o, unless the pod has yet to start and lacks something that it needs for that.
func (k *Kubelet) withInputs(ctx context.Context, pod *corev1.Pod, o outcome) (outcome, error) {
	if pod.Status.Phase != corev1.PodPending {
		return o, nil
	}
	for _, in := range inputs(&pod.Spec) {
		var err error
		if in.kind == "secret" {
			_, err = k.client.Secrets(pod.Namespace).Get(ctx, in.name, metav1.GetOptions{})
		} else {
			_, err = k.client.ConfigMaps(pod.Namespace).Get(ctx, in.name, metav1.GetOptions{})
		}
		if apierrors.IsNotFound(err) && !ptr.Deref(in.optional, false) {
			return in.lacking(pod), nil
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return o, err
		}
	}
	return o, nil
}

// lacking returns the outcome for a pod without the input. Of a volume, only an Event tells.
func (in input) lacking(pod *corev1.Pod) outcome {
	absent := fmt.Sprintf("%s %q not found", in.kind, in.name)
	o := outcome{phase: corev1.PodPending, changes: true, container: waiting("CreateContainerConfigError", absent)}
	if in.volume == "" {
		return o
	}
	o.unmounted = true
	o.warning = warning{reason: "FailedMount", message: fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", in.volume, absent)}
	o.container = waiting("ContainerCreating", "")
	if len(pod.Spec.InitContainers) > 0 {
		o.container = waiting("PodInitializing", "")
	}
	return o
}

// inputs leaves out projected volumes, and the variables of init containers.
func inputs(spec *corev1.PodSpec) []input {
	var all []input
	for _, v := range spec.Volumes {
		if v.Secret != nil {
			all = append(all, input{"secret", v.Secret.SecretName, v.Secret.Optional, v.Name})
		}
		if v.ConfigMap != nil {
			all = append(all, input{"configmap", v.ConfigMap.Name, v.ConfigMap.Optional, v.Name})
		}
	}
	for _, c := range spec.Containers {
		for _, from := range c.EnvFrom {
			if ref := from.SecretRef; ref != nil {
				all = append(all, input{"secret", ref.Name, ref.Optional, ""})
			}
			if ref := from.ConfigMapRef; ref != nil {
				all = append(all, input{"configmap", ref.Name, ref.Optional, ""})
			}
		}
		for _, variable := range c.Env {
			from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if ref := from.SecretKeyRef; ref != nil {
				all = append(all, input{"secret", ref.Name, ref.Optional, ""})
			}
			if ref := from.ConfigMapKeyRef; ref != nil {
				all = append(all, input{"configmap", ref.Name, ref.Optional, ""})
			}
		}
	}
	return all
}
