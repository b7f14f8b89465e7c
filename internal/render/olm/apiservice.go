package olm

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// addAPIServices registers the operator's aggregated APIs. A CSV lists each
// kind, whereas an APIService covers a whole group version.
func (in *install) addAPIServices() error {
	servedBy := map[string]string{}
	for i, api := range in.csv.Spec.APIs.Owned {
		if api.Group == "" || api.Version == "" {
			return fmt.Errorf("spec.apiservicedefinitions.owned[%d] needs a group and a version", i)
		}
		name := api.GetName()
		if first, seen := servedBy[name]; seen {
			if first != api.DeploymentName {
				return fmt.Errorf("API %s is served by both %q and %q", name, first, api.DeploymentName)
			}
			continue
		}
		servedBy[name] = api.DeploymentName
		service, port, err := in.expose(api.DeploymentName, api.ContainerPort, nil)
		if err != nil {
			return fmt.Errorf("API %s: %w", name, err)
		}
		err = in.add(object.NewID(object.APIService, "", name), &unstructured.Unstructured{Object: object.Map{"spec": object.Map{
			"group":                api.Group,
			"version":              api.Version,
			"groupPriorityMinimum": int64(2000),
			"versionPriority":      int64(15),
			"service":              object.Map{"namespace": in.namespace, "name": service, "port": int64(port)},
		}}})
		if err != nil {
			return err
		}
	}
	return nil
}
