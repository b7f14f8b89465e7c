package olm

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	operators "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// backend is a Deployment that the API server calls through a Service.
type backend struct {
	deployment *operators.StrategyDeploymentSpec
	service    string
	// ports maps each port of the Service to the pods' port.
	ports map[int32]intstr.IntOrString
}

func (b *backend) secret() string { return b.service + "-cert" }

// expose returns the Service, and its port, that lead to a deployment's target
// port. What a CSV calls containerPort is in fact the port of the Service.
func (in *install) expose(deployment string, containerPort int32, target *intstr.IntOrString) (service string, port int32, err error) {
	d, err := in.csv.deployment(deployment)
	if err != nil {
		return "", 0, err
	}
	port = cmp.Or(containerPort, 443)
	if faults := validation.IsValidPortNum(int(port)); len(faults) > 0 {
		return "", 0, fmt.Errorf("containerPort %d %s", port, faults[0])
	}
	to := intstr.FromInt32(port)
	if target != nil && *target != intstr.FromInt32(0) {
		to = *target
	}
	b := in.backends[deployment]
	if b == nil {
		b = &backend{deployment: d, service: serviceName(deployment), ports: map[int32]intstr.IntOrString{}}
		in.backends[deployment] = b
	}
	// Two definitions may want one port for two targets. Only we name the port, so any will do.
	for taken, ok := b.ports[port]; ok && taken != to; taken, ok = b.ports[port] {
		port++
	}
	b.ports[port] = to
	return b.service, port, nil
}

// serviceName is OLM's name for a deployment's Service, shortened where that would be invalid.
func serviceName(deployment string) string {
	const suffix = "-service"
	stem := strings.ReplaceAll(deployment, ".", "-")
	if room := validation.DNS1035LabelMaxLength - len(suffix); len(stem) > room {
		sum := sha256.Sum256([]byte(deployment))
		tail := fmt.Sprintf("-%x", sum[:4])
		stem = stem[:room-len(tail)] + tail
	}
	return stem + suffix
}

func (in *install) addBackends() error {
	for _, name := range slices.Sorted(maps.Keys(in.backends)) {
		b := in.backends[name]
		if err := in.addService(b); err != nil {
			return err
		}
		if id := in.local(object.Secret, b.secret()); in.objects[id] != nil {
			in.warnf("%s from the bundle is left out: that Secret holds the certificate issued for %s", id, b.service)
			delete(in.objects, id)
		}
		if err := in.grantAuthentication(b); err != nil {
			return err
		}
	}
	return nil
}

// addService adds a backend's Service. One that the bundle ships under the same
// name keeps its metadata and its other ports.
func (in *install) addService(b *backend) error {
	id := in.local(object.Service, b.service)
	var service corev1.Service
	if shipped := in.objects[id]; shipped != nil {
		if shipped.Origin == in.csv.origin {
			return fmt.Errorf("two deployments would share %s", id)
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(shipped.Object, &service); err != nil {
			return fmt.Errorf("%s at %s: %w", id, shipped.Origin, err)
		}
		delete(in.objects, id)
	}
	maps.DeleteFunc(service.Annotations, func(key, _ string) bool { return asksOtherIssuer(key) })
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, object.ServingCertAnnotation, b.secret())

	service.Spec.Selector = b.deployment.Spec.Selector.MatchLabels
	if len(service.Spec.Selector) == 0 {
		service.Spec.Selector = b.deployment.Spec.Template.Labels
	}
	for _, port := range slices.Sorted(maps.Keys(b.ports)) {
		at := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
			return p.Port == port && cmp.Or(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP
		})
		if at < 0 {
			at = len(service.Spec.Ports)
			service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Port: port, Protocol: corev1.ProtocolTCP})
		}
		service.Spec.Ports[at].TargetPort = b.ports[port]
	}
	for i := range service.Spec.Ports {
		p := &service.Spec.Ports[i]
		p.Name = cmp.Or(p.Name, strconv.Itoa(int(p.Port)))
		p.TargetPort = cmp.Or(p.TargetPort, intstr.FromInt32(p.Port))
	}
	return in.add(id, &service)
}

// asksOtherIssuer reports whether an annotation has cert-manager or OpenShift
// write a certificate or CA, which would fight with the one that we issue.
func asksOtherIssuer(key string) bool {
	return strings.HasPrefix(key, "cert-manager.io/inject-") ||
		strings.HasSuffix(key, ".openshift.io/inject-cabundle") ||
		strings.HasSuffix(key, ".openshift.io/serving-cert-secret-name")
}

// grantAuthentication grants what OLM grants every backend: reading its certificate,
// and asking the API server who a caller is. CSVs count on it without saying so.
func (in *install) grantAuthentication(b *backend) error {
	account := podAccount(b.deployment)
	readSecret := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{b.secret()}, Verbs: []string{"get"}}
	if err := in.grant(account, in.namespace, in.roleName(b.service, "cert"), []rbacv1.PolicyRule{readSecret}); err != nil {
		return err
	}
	if err := in.bind(account, in.roleName(b.service, "auth-delegator"), object.NewID(object.ClusterRole, "", "system:auth-delegator")); err != nil {
		return err
	}
	return in.bind(account, in.roleName(b.service, "auth-reader"), object.NewID(object.Role, metav1.NamespaceSystem, "extension-apiserver-authentication-reader"))
}
