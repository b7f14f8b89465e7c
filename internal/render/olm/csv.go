package olm

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	operators "github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

var csvKind = schema.GroupKind{Group: operators.GroupName, Kind: operators.ClusterServiceVersionKind}

// csv is the part of a ClusterServiceVersion that installs something. The rest
// is for catalogs, and a fault in it should not stop an install.
type csv struct {
	Metadata struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Install        operators.NamedInstallStrategy      `json:"install"`
		InstallModes   []operators.InstallMode             `json:"installModes"`
		CRDs           operators.CustomResourceDefinitions `json:"customresourcedefinitions"`
		APIs           operators.APIServiceDefinitions     `json:"apiservicedefinitions"`
		Webhooks       []operators.WebhookDescription      `json:"webhookdefinitions"`
		NativeAPIs     []metav1.GroupVersionKind           `json:"nativeAPIs"`
		MinKubeVersion string                              `json:"minKubeVersion"`
	} `json:"spec"`

	origin bundle.Origin
	// unknown names the fields of spec.install that were dropped, as OLM drops them.
	unknown []error
}

func parseCSV(o bundle.Object) (*csv, error) {
	c := &csv{origin: o.Origin}
	c.Metadata.Name = o.GetName()
	if err := c.decode(o.Object); err != nil {
		return nil, c.wrap(err)
	}
	if err := c.validate(); err != nil {
		return nil, c.wrap(err)
	}
	return c, nil
}

func (c *csv) decode(content object.Map) error {
	whole, err := json.Marshal(content)
	if err != nil {
		return err
	}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(whole, c); err != nil {
		return err
	}
	strategy, err := json.Marshal(object.At(content, "spec", "install"))
	if err != nil {
		return err
	}
	c.unknown, err = strictjson.UnmarshalStrict(strategy, new(operators.NamedInstallStrategy), strictjson.DisallowUnknownFields)
	return err
}

func (c *csv) validate() error {
	if name := c.Spec.Install.StrategyName; name != operators.InstallStrategyNameDeployment {
		return fmt.Errorf("spec.install.strategy is %q, and the only strategy is %q", name, operators.InstallStrategyNameDeployment)
	}
	seen := map[string]bool{}
	for i, d := range c.strategy().DeploymentSpecs {
		if faults := validation.IsDNS1123Subdomain(d.Name); len(faults) > 0 {
			return fmt.Errorf("spec.install.spec.deployments[%d]: name %q: %s", i, d.Name, strings.Join(faults, "; "))
		}
		if seen[d.Name] {
			return fmt.Errorf("two deployments are named %q", d.Name)
		}
		seen[d.Name] = true
		if d.Spec.Selector == nil || len(d.Spec.Template.Spec.Containers) == 0 {
			return fmt.Errorf("deployment %q needs a selector and at least one container", d.Name)
		}
	}
	return nil
}

func (c *csv) strategy() *operators.StrategyDetailsDeployment { return &c.Spec.Install.StrategySpec }

func (c *csv) deployment(name string) (*operators.StrategyDeploymentSpec, error) {
	if name == "" {
		return nil, errors.New("deploymentName is missing")
	}
	var names []string
	for i, d := range c.strategy().DeploymentSpecs {
		if d.Name == name {
			return &c.strategy().DeploymentSpecs[i], nil
		}
		names = append(names, d.Name)
	}
	return nil, fmt.Errorf("deploymentName %q is not one of the deployments (%s)", name, strings.Join(names, ", "))
}

// String names the CSV in messages.
func (c *csv) String() string { return csvKind.Kind + "/" + c.Metadata.Name }

// wrap puts the CSV's file and name before err, which may be nil.
func (c *csv) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", c.origin, c, err)
}
