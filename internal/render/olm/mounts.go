package olm

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// certificateMounts are where operators built for OLM look for their certificate.
var certificateMounts = []struct{ volume, dir, certificate, key string }{
	{"apiservice-cert", "/apiserver.local.config/certificates", "apiserver.crt", "apiserver.key"},
	{"webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls.crt", "tls.key"},
}

// mountCertificate mounts secret in every container, in place of whatever the
// author put under the same volume name or directory. A mount of one of these
// volumes at another directory stays: some operators read it there.
func mountCertificate(pod *corev1.PodSpec, secret string) {
	var displaced []string
	for _, m := range certificateMounts {
		pod.Volumes = upsert(pod.Volumes, func(v corev1.Volume) bool { return v.Name == m.volume }, corev1.Volume{
			Name: m.volume,
			VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
				SecretName: secret,
				Items:      []corev1.KeyToPath{{Key: corev1.TLSCertKey, Path: m.certificate}, {Key: corev1.TLSPrivateKeyKey, Path: m.key}},
			}},
		})
		inTheWay := func(v corev1.VolumeMount) bool { return path.Clean(v.MountPath) == m.dir }
		for i := range pod.Containers {
			container := &pod.Containers[i]
			if at := slices.IndexFunc(container.VolumeMounts, inTheWay); at >= 0 {
				displaced = append(displaced, container.VolumeMounts[at].Name)
			}
			container.VolumeMounts = upsert(container.VolumeMounts, inTheWay, corev1.VolumeMount{Name: m.volume, MountPath: m.dir})
		}
	}
	// A displaced volume tends to name a Secret that only cert-manager would have made.
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool {
		return slices.Contains(displaced, v.Name) && !mounted(pod, v.Name)
	})
}

func mounted(pod *corev1.PodSpec, volume string) bool {
	return slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
	})
}

// upsert puts item in place of the first match, or else at the end.
func upsert[T any](list []T, matches func(T) bool, item T) []T {
	if at := slices.IndexFunc(list, matches); at >= 0 {
		list[at] = item
		return list
	}
	return append(list, item)
}
