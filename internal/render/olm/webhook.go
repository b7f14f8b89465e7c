package olm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	operators "github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// generateNameLabel is how operators find the configuration of their own webhook.
const generateNameLabel = "olm.webhook-description-generate-name"

func (in *install) addWebhooks() error {
	converted := map[string]bool{}
	for i, w := range in.csv.Spec.Webhooks {
		if len(w.AdmissionReviewVersions) == 0 {
			w.AdmissionReviewVersions = []string{"v1beta1"} // All there was when the field was optional.
		}
		if w.WebhookPath != nil && !strings.HasPrefix(*w.WebhookPath, "/") {
			w.WebhookPath = new("/" + *w.WebhookPath)
		}
		var err error
		switch w.Type {
		case operators.ValidatingAdmissionWebhook, operators.MutatingAdmissionWebhook:
			err = in.addAdmission(w)
		case operators.ConversionWebhook:
			err = in.addConversion(w, converted)
		default:
			err = fmt.Errorf("type %q is none of %s, %s and %s", w.Type,
				operators.ValidatingAdmissionWebhook, operators.MutatingAdmissionWebhook, operators.ConversionWebhook)
		}
		if err != nil {
			return fmt.Errorf("spec.webhookdefinitions[%d] (%s): %w", i, w.GenerateName, err)
		}
	}
	return nil
}

func (in *install) addAdmission(w operators.WebhookDescription) error {
	hookName := strings.TrimRight(w.GenerateName, "-.")
	name := hookName + "." + in.namespace
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		return fmt.Errorf("generateName: %s", faults[0])
	}
	if strings.Count(hookName, ".") < 2 {
		hookName = name + ".svc" // The API server wants three segments.
	}
	if err := checkRules(w.Rules); err != nil {
		return err
	}
	service, port, err := in.expose(w.DeploymentName, w.ContainerPort, w.TargetPort)
	if err != nil {
		return err
	}
	kind := object.MutatingWebhooks
	if w.Type == operators.ValidatingAdmissionWebhook {
		kind = object.ValidatingWebhooks
		w.ReinvocationPolicy = nil
	}
	id := object.NewID(kind, "", name)
	if in.objects[id] != nil {
		return errors.New("another webhook of this type has the same generateName")
	}

	declared := *cmp.Or(w.SideEffects, new(admissionv1.SideEffectClassUnknown))
	if declared != admissionv1.SideEffectClassNone && declared != admissionv1.SideEffectClassNoneOnDryRun {
		in.warnf("%s: Kubernetes no longer accepts sideEffects %s, so it gets NoneOnDryRun and is called for dry runs too", id, declared)
		w.SideEffects = new(admissionv1.SideEffectClassNoneOnDryRun)
	}
	// The two kinds differ in reinvocationPolicy only, so one Go type builds both.
	configuration := &admissionv1.MutatingWebhookConfiguration{Webhooks: []admissionv1.MutatingWebhook{{
		Name: hookName,
		ClientConfig: admissionv1.WebhookClientConfig{
			Service: &admissionv1.ServiceReference{Namespace: in.namespace, Name: service, Port: &port, Path: w.WebhookPath},
		},
		Rules:                   w.Rules,
		FailurePolicy:           w.FailurePolicy,
		MatchPolicy:             w.MatchPolicy,
		NamespaceSelector:       in.namespaceSelector(),
		ObjectSelector:          w.ObjectSelector,
		SideEffects:             w.SideEffects,
		TimeoutSeconds:          w.TimeoutSeconds,
		AdmissionReviewVersions: w.AdmissionReviewVersions,
		ReinvocationPolicy:      w.ReinvocationPolicy,
	}}}
	if len(validation.IsValidLabelValue(w.GenerateName)) == 0 {
		configuration.Labels = map[string]string{generateNameLabel: w.GenerateName}
	}
	return in.add(id, configuration)
}

func (in *install) namespaceSelector() *metav1.LabelSelector {
	if len(in.targets) == 0 {
		return nil
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: in.targets},
	}}
}

// checkRules refuses, as OLM does, a webhook whose outage could block its own repair.
func checkRules(rules []admissionv1.RuleWithOperations) error {
	for i, rule := range rules {
		if slices.Contains(rule.APIGroups, "*") {
			return fmt.Errorf("rules[%d] intercepts every API group, which a bundle may not do", i)
		}
		if slices.Contains(rule.APIGroups, admissionv1.GroupName) && slices.ContainsFunc(rule.Resources, func(r string) bool {
			return strings.HasPrefix(r, "*") || strings.Contains(strings.ToLower(r), "webhookconfiguration")
		}) {
			return fmt.Errorf("rules[%d] intercepts webhook configurations, which a bundle may not do", i)
		}
	}
	return nil
}
