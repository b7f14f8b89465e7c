package predict

import (
	"math"
	"reflect"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// setDefaults sets the server's defaults in v and all below it. The server
// publishes almost none of them, and its code for them cannot be imported, so
// the tests compare this copy with a real server.
func setDefaults(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		setDefaults(v.Elem())
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Struct {
			for i := range v.Len() {
				setDefaults(v.Index(i))
			}
		}
	case reflect.Struct:
		if !v.CanSet() {
			return
		}
		for _, set := range []func(any){workloadDefaults, podDefaults, coreDefaults, admissionDefaults, otherDefaults} {
			set(v.Addr().Interface())
		}
		for i := range v.NumField() {
			setDefaults(v.Field(i))
		}
	default:
	}
}

// or sets a field that has its zero value.
func or[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

// orNew sets an optional field that is absent, and returns it.
func orNew[T any](field **T, value T) *T {
	if *field == nil {
		*field = &value
	}
	return *field
}

func workloadDefaults(v any) {
	switch o := v.(type) {
	case *appsv1.DeploymentSpec:
		orNew(&o.Replicas, 1)
		orNew(&o.RevisionHistoryLimit, 10)
		orNew(&o.ProgressDeadlineSeconds, 600)
		or(&o.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
		if o.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
			rolling := orNew(&o.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
			orNew(&rolling.MaxSurge, intstr.FromString("25%"))
			orNew(&rolling.MaxUnavailable, intstr.FromString("25%"))
		}
	case *appsv1.DaemonSetSpec:
		orNew(&o.RevisionHistoryLimit, 10)
		or(&o.UpdateStrategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
		if o.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
			rolling := orNew(&o.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
			orNew(&rolling.MaxSurge, intstr.FromInt32(0))
			orNew(&rolling.MaxUnavailable, intstr.FromInt32(1))
		}
	case *appsv1.StatefulSetSpec:
		statefulSetDefaults(o)
	case *appsv1.ReplicaSetSpec:
		orNew(&o.Replicas, 1)
	case *batchv1.Job:
		jobDefaults(o)
	case *batchv1.PodFailurePolicyOnPodConditionsPattern:
		or(&o.Status, corev1.ConditionTrue)
	case *batchv1.CronJobSpec:
		or(&o.ConcurrencyPolicy, batchv1.AllowConcurrent)
		orNew(&o.Suspend, false)
		orNew(&o.SuccessfulJobsHistoryLimit, 3)
		orNew(&o.FailedJobsHistoryLimit, 1)
	case *autoscalingv1.HorizontalPodAutoscalerSpec:
		orNew(&o.MinReplicas, 1)
	case *autoscalingv2.HorizontalPodAutoscalerSpec:
		autoscalerDefaults(o)
	}
}

func statefulSetDefaults(o *appsv1.StatefulSetSpec) {
	orNew(&o.Replicas, 1)
	orNew(&o.RevisionHistoryLimit, 10)
	or(&o.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	if o.UpdateStrategy.Type == "" {
		o.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		orNew(&o.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if rolling := o.UpdateStrategy.RollingUpdate; rolling != nil {
		orNew(&rolling.Partition, 0)
	}
	retention := orNew(&o.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	or(&retention.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	or(&retention.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range o.VolumeClaimTemplates {
		claim := &o.VolumeClaimTemplates[i]
		claim.APIVersion = "v1"
		claim.Kind = "PersistentVolumeClaim"
	}
}

func jobDefaults(job *batchv1.Job) {
	o := &job.Spec
	if o.Parallelism == nil {
		orNew(&o.Completions, 1)
	}
	orNew(&o.Parallelism, 1)
	if o.BackoffLimitPerIndex != nil {
		orNew(&o.BackoffLimit, math.MaxInt32)
	}
	orNew(&o.BackoffLimit, 6)
	orNew(&o.CompletionMode, batchv1.NonIndexedCompletion)
	orNew(&o.Suspend, false)
	orNew(&o.ManualSelector, false)
	if o.PodFailurePolicy != nil {
		orNew(&o.PodReplacementPolicy, batchv1.Failed)
	}
	orNew(&o.PodReplacementPolicy, batchv1.TerminatingOrFailed)
}

func autoscalerDefaults(o *autoscalingv2.HorizontalPodAutoscalerSpec) {
	orNew(&o.MinReplicas, 1)
	if len(o.Metrics) == 0 {
		o.Metrics = []autoscalingv2.MetricSpec{{
			Type: autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricSource{
				Name:   corev1.ResourceCPU,
				Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(80))},
			},
		}}
	}
	if o.Behavior == nil {
		return
	}
	double := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
	four := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
	rules := func(field **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
		r := orNew(field, autoscalingv2.HPAScalingRules{})
		orNew(&r.SelectPolicy, autoscalingv2.MaxChangePolicySelect)
		if r.Policies == nil {
			r.Policies = policies
		}
	}
	rules(&o.Behavior.ScaleUp, four, double)
	rules(&o.Behavior.ScaleDown, double)
	orNew(&o.Behavior.ScaleUp.StabilizationWindowSeconds, 0)
}

func admissionDefaults(v any) {
	switch o := v.(type) {
	case *admissionv1.ValidatingWebhook:
		matchDefaults(&o.MatchPolicy, &o.NamespaceSelector, &o.ObjectSelector)
		orNew(&o.FailurePolicy, admissionv1.Fail)
		orNew(&o.TimeoutSeconds, 10)
	case *admissionv1.MutatingWebhook:
		matchDefaults(&o.MatchPolicy, &o.NamespaceSelector, &o.ObjectSelector)
		orNew(&o.FailurePolicy, admissionv1.Fail)
		orNew(&o.TimeoutSeconds, 10)
		orNew(&o.ReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
	case *admissionv1.MatchResources:
		matchDefaults(&o.MatchPolicy, &o.NamespaceSelector, &o.ObjectSelector)
	case *admissionv1.ValidatingAdmissionPolicySpec:
		orNew(&o.FailurePolicy, admissionv1.Fail)
	case *admissionv1.Rule:
		orNew(&o.Scope, admissionv1.AllScopes)
	case *admissionv1.ServiceReference:
		orNew(&o.Port, 443)
	}
}

func matchDefaults(policy **admissionv1.MatchPolicyType, namespaces, objects **metav1.LabelSelector) {
	orNew(policy, admissionv1.Equivalent)
	orNew(namespaces, metav1.LabelSelector{})
	orNew(objects, metav1.LabelSelector{})
}

func otherDefaults(v any) {
	switch o := v.(type) {
	case *apiextensionsv1.CustomResourceDefinition:
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(o)
	case *rbacv1.RoleRef:
		or(&o.APIGroup, rbacv1.GroupName)
	case *rbacv1.Subject:
		if o.Kind != rbacv1.ServiceAccountKind {
			or(&o.APIGroup, rbacv1.GroupName)
		}
	case *networkingv1.NetworkPolicyPort:
		orNew(&o.Protocol, corev1.ProtocolTCP)
	case *networkingv1.NetworkPolicySpec:
		if len(o.PolicyTypes) == 0 {
			o.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
			if len(o.Egress) > 0 {
				o.PolicyTypes = append(o.PolicyTypes, networkingv1.PolicyTypeEgress)
			}
		}
	case *networkingv1.IngressClassParametersReference:
		orNew(&o.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
	case *discoveryv1.EndpointPort:
		orNew(&o.Name, "")
		orNew(&o.Protocol, corev1.ProtocolTCP)
	case *schedulingv1.PriorityClass:
		orNew(&o.PreemptionPolicy, corev1.PreemptLowerPriority)
	case *storagev1.StorageClass:
		orNew(&o.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
		orNew(&o.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	case *storagev1.CSIDriverSpec:
		orNew(&o.AttachRequired, true)
		for _, flag := range []**bool{&o.PodInfoOnMount, &o.StorageCapacity, &o.RequiresRepublish, &o.SELinuxMount} {
			orNew(flag, false)
		}
		orNew(&o.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
		if len(o.VolumeLifecycleModes) == 0 {
			o.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
		}
	case *flowcontrolv1.FlowSchemaSpec:
		or(&o.MatchingPrecedence, 1000)
	case *flowcontrolv1.LimitedPriorityLevelConfiguration:
		orNew(&o.NominalConcurrencyShares, 30)
		orNew(&o.LendablePercent, 0)
	case *flowcontrolv1.QueuingConfiguration:
		or(&o.HandSize, 8)
		or(&o.Queues, 64)
		or(&o.QueueLengthLimit, 50)
	}
}
