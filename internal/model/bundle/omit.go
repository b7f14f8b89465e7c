package bundle

import "github.com/evenkeel-dev/evenkeel/internal/model/object"

// LocalConfigAnnotation marks an object that is input for tools, and not for a cluster.
const LocalConfigAnnotation = "config.kubernetes.io/local-config"

// Omitted is an object that git has, and that is not applied.
type Omitted struct {
	Object
	// Why is a clause, such as "evenkeel runs no PostDelete hooks".
	Why string
}

// IsLocalConfig reads the annotation as kustomize does: any value but "false" counts.
func (o Object) IsLocalConfig() bool {
	value, marked := object.MapAt(o.Object, "metadata", "annotations")[LocalConfigAnnotation]
	return marked && value != "false"
}
