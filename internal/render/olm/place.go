package olm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	operators "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

const (
	suggestedNamespace = "operatorframework.io/suggested-namespace"
	namespaceTemplate  = "operatorframework.io/suggested-namespace-template"
)

// place decides where the operator runs and which namespaces it watches.
func (in *install) place() error {
	var template corev1.Namespace
	if err := yaml.Unmarshal([]byte(in.csv.Metadata.Annotations[namespaceTemplate]), &template); err != nil {
		in.warnf("%s: annotation %s is ignored, as it holds no Namespace: %v", in.csv, namespaceTemplate, err)
		template = corev1.Namespace{}
	}
	in.namespace = cmp.Or(in.out.Spec.Namespace, template.Name, in.csv.Metadata.Annotations[suggestedNamespace])
	if in.namespace == "" {
		return problem.Hint(errors.New("suggests no namespace to install into"), "pass -n NAMESPACE, or set namespace in evenkeel.yaml")
	}
	if err := checkNamespace(in.namespace); err != nil {
		return err
	}
	in.out.Spec.Namespace = in.namespace
	if err := in.chooseTargets(in.out.Spec.WatchNamespaces); err != nil {
		return err
	}

	switch {
	case len(template.Labels)+len(template.Annotations) == 0:
		return nil
	case template.Name != "" && template.Name != in.namespace:
		// Such labels mostly lift pod security, and this namespace may be shared.
		in.warnf("%s: the labels and annotations that it suggests for namespace %s are not put on %s; see its annotation %s",
			in.csv, template.Name, in.namespace, namespaceTemplate)
		return nil
	}
	id := object.NewID(object.Namespace, "", in.namespace)
	return in.add(id, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels, Annotations: template.Annotations}})
}

func (in *install) chooseTargets(watch []string) error {
	var supported []operators.InstallModeType
	for _, mode := range in.csv.Spec.InstallModes {
		if mode.Supported {
			supported = append(supported, mode.Type)
		}
	}
	watch = slices.Compact(slices.Sorted(slices.Values(watch)))
	switch {
	case slices.Contains(watch, "") || slices.Contains(watch, "*"):
		if len(watch) > 1 {
			return problem.Hint(errors.New("cannot watch both all namespaces and named ones"), "give either '*' or names")
		}
	case len(watch) > 0:
		in.targets = watch
	case !slices.Contains(supported, operators.InstallModeTypeAllNamespaces):
		in.targets = []string{in.namespace}
	}
	for _, target := range in.targets {
		if err := checkNamespace(target); err != nil {
			return err
		}
	}
	for _, mode := range in.modes() {
		if !slices.Contains(supported, mode) {
			return in.unsupported(mode, supported)
		}
	}
	return nil
}

// modes returns the install modes that the targets call for.
func (in *install) modes() []operators.InstallModeType {
	var modes []operators.InstallModeType
	own := slices.Contains(in.targets, in.namespace)
	switch {
	case len(in.targets) == 0:
		modes = append(modes, operators.InstallModeTypeAllNamespaces)
	case len(in.targets) > 1:
		modes = append(modes, operators.InstallModeTypeMultiNamespace)
	case !own:
		modes = append(modes, operators.InstallModeTypeSingleNamespace)
	}
	if own {
		modes = append(modes, operators.InstallModeTypeOwnNamespace)
	}
	return modes
}

func (in *install) unsupported(mode operators.InstallModeType, supported []operators.InstallModeType) error {
	examples := map[operators.InstallModeType]string{
		operators.InstallModeTypeAllNamespaces:   "'*'",
		operators.InstallModeTypeOwnNamespace:    in.namespace,
		operators.InstallModeTypeSingleNamespace: "one other namespace",
		operators.InstallModeTypeMultiNamespace:  "several namespaces",
	}
	var names, ways []string
	for _, m := range supported {
		if example, known := examples[m]; known {
			names = append(names, string(m))
			ways = append(ways, example)
		}
	}
	if len(names) == 0 {
		return errors.New("spec.installModes marks no install mode as supported")
	}
	watched := cmp.Or(strings.Join(in.targets, ", "), "all namespaces")
	return problem.Hint(
		fmt.Errorf("watching %s needs install mode %s, but it supports only %s", watched, mode, strings.Join(names, ", ")),
		"set --watch-namespace (watchNamespaces in evenkeel.yaml) to %s", strings.Join(ways, " or "))
}

func checkNamespace(name string) error {
	if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
		return fmt.Errorf("%q cannot name a namespace: %s", name, faults[0])
	}
	return nil
}
