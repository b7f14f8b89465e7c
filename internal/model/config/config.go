// Package config holds the settings of a bundle; package configfile reads them.
package config

// FileName is the name under which a repository lists its bundles.
const FileName = "evenkeel.yaml"

// Format is the way a bundle's files turn into objects.
type Format string

// The formats. The empty Format asks for detection.
const (
	Plain     Format = "plain"
	Kustomize Format = "kustomize"
	OLM       Format = "olm"
	Helm      Format = "helm"
)

// Drift says what is done when someone changes a field that git sets.
type Drift string

// The ways to treat drift. The default is DriftRepair.
const (
	// DriftRepair leaves a field to a rival that keeps changing it, for a while.
	DriftRepair Drift = "repair"
	// DriftEnforce never gives a field up, and only repairs it more slowly.
	DriftEnforce Drift = "enforce"
	DriftReport  Drift = "report"
)

// Bundle is one entry of evenkeel.yaml, or its equivalent made from flags.
// Paths are relative to the directory of evenkeel.yaml.
type Bundle struct {
	Name      string   `json:"name"`
	Path      string   `json:"path"`
	Namespace string   `json:"namespace,omitempty"`
	Format    Format   `json:"format,omitempty"`
	DependsOn []string `json:"dependsOn,omitempty"`
	// Resources are further files or directories whose objects join the bundle.
	Resources []string    `json:"resources,omitempty"`
	Patches   []Patch     `json:"patches,omitempty"`
	Ignore    []Ignore    `json:"ignore,omitempty"`
	Ready     []ReadyRule `json:"ready,omitempty"`
	Drift     Drift       `json:"drift,omitempty"`
	// AllowDataLoss names the CRDs, or as CRD:FIELD their fields, whose values an
	// upgrade may drop, after a backup.
	AllowDataLoss []string `json:"allowDataLoss,omitempty"`
	Moves         []Move   `json:"moves,omitempty"`
	// ServiceAccount, as NAMESPACE/NAME or a NAME in Namespace, is impersonated
	// for everything the bundle does outside the state namespace.
	ServiceAccount string `json:"serviceAccount,omitempty"`

	// WatchNamespaces are the target namespaces of an OLM bundle.
	WatchNamespaces []string `json:"watchNamespaces,omitempty"`

	// ReleaseName is a chart's .Release.Name; the default is Name.
	ReleaseName string `json:"releaseName,omitempty"`
	// Values are a chart's values files, as helm's --values.
	Values []string `json:"values,omitempty"`
	// Set are a chart's KEY=VALUE settings, as helm's --set.
	Set []string `json:"set,omitempty"`
}

// Patch is an entry of a kustomization's patches.
type Patch struct {
	Path   string  `json:"path,omitempty"`
	Patch  string  `json:"patch,omitempty"`
	Target *Target `json:"target,omitempty"`
}

// Target selects the objects that a Patch changes, as in kustomize.
type Target struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	Name               string `json:"name,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// Ignore names fields that git sets at creation only: those under Path, those
// that Manager owns, or with both, those under Path that Manager owns. Kind,
// Namespace and Name narrow the rule; each may hold * wildcards.
type Ignore struct {
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Path      string `json:"path,omitempty"`
	Manager   string `json:"manager,omitempty"`
}

// ReadyRule says which condition must be True for objects of Kind (Kind or
// Kind.group) to be ready. The condition "none" makes them ready once applied.
type ReadyRule struct {
	Kind      string `json:"kind"`
	Condition string `json:"condition"`
}
