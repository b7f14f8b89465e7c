package object

// Labels and annotations that users and released versions rely on.
const (
	BundleLabel = "evenkeel.dev/bundle"

	IgnoreAnnotation      = "evenkeel.dev/ignore"
	PausedAnnotation      = "evenkeel.dev/paused"
	PruneAnnotation       = "evenkeel.dev/prune"
	ReplaceAnnotation     = "evenkeel.dev/replace"
	ServingCertAnnotation = "evenkeel.dev/serving-cert"

	// SharePrefix and a bundle's name are the annotation that records its share in a CRD.
	SharePrefix = "shared.evenkeel.dev/"

	// StateLabel marks what evenkeel stores for itself; its value says what
	// that is ("inventory", "ca", ...). Such objects never carry BundleLabel.
	StateLabel = "evenkeel.dev/state"
	// FormatAnnotation holds the format version of a stored object.
	FormatAnnotation = "evenkeel.dev/format"
)

// ManagerPrefix starts the name of each bundle's field manager.
const ManagerPrefix = "evenkeel/"

// StateManager is the field manager of writes that belong to no bundle's objects.
const StateManager = "evenkeel"

// Manager returns the field manager of a bundle.
func Manager(bundle string) string { return ManagerPrefix + bundle }

// Paused reports whether an object in the cluster has the annotation that says hands off.
func Paused(m Map) bool { return Annotation(m, PausedAnnotation) == "true" }
