package object

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// SelectorAt returns the label selector at path. One that cannot be read selects nothing.
func SelectorAt(m Map, path ...string) labels.Selector {
	var given metav1.LabelSelector
	if MapAt(m, path...) == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(MapAt(m, path...), &given) != nil {
		return labels.Nothing()
	}
	selector, err := metav1.LabelSelectorAsSelector(&given)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// ordinalIn returns a pod's number in a StatefulSet, or -1 if its name is not of that set.
func ordinalIn(set, pod string) int {
	digits, ok := strings.CutPrefix(pod, set+"-")
	n, err := strconv.Atoi(digits)
	if !ok || err != nil {
		return -1
	}
	return n
}

// Members returns those of the pods that are a StatefulSet's or that it will adopt, in their order.
func Members(set *unstructured.Unstructured, pods []*unstructured.Unstructured) []*unstructured.Unstructured {
	selector := SelectorAt(set.Object, "spec", "selector")
	ordinal := func(pod *unstructured.Unstructured) int { return ordinalIn(set.GetName(), pod.GetName()) }
	members := slices.DeleteFunc(slices.Clone(pods), func(pod *unstructured.Unstructured) bool {
		return ordinal(pod) < 0 || !selector.Matches(labels.Set(pod.GetLabels()))
	})
	slices.SortFunc(members, func(a, b *unstructured.Unstructured) int { return cmp.Compare(ordinal(a), ordinal(b)) })
	return members
}

// MadeBy reports whether a pod or ReplicaSet is named as a workload's controller names
// them. The selector does not tell: workloads may share one.
func MadeBy(workload string, item metav1.ObjectMeta) bool {
	return item.GenerateName == workload+"-" || item.Name == workload+"-"+item.Labels["pod-template-hash"]
}
