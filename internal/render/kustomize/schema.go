package kustomize

import (
	"sync"

	"sigs.k8s.io/kustomize/kyaml/openapi"
)

// Kustomize keeps one OpenAPI schema for the whole process. It loads it lazily
// and reads it without a lock, and a kustomization's openapi field replaces it
// for good. So builds run side by side once it is loaded, and one that has its
// own schema runs alone and leaves nothing behind.
var (
	schemaUsers  sync.RWMutex
	schemaLoaded = new(sync.Once)
)

// shareSchema must surround every use of kustomize. Calls must not nest.
func shareSchema() (release func()) {
	schemaUsers.RLock()
	schemaLoaded.Do(func() { openapi.Schema() })
	return schemaUsers.RUnlock
}

// ownSchema replaces shareSchema for a build that changes the schema.
func ownSchema() (release func()) {
	schemaUsers.Lock()
	openapi.ResetOpenAPI()
	return func() {
		openapi.ResetOpenAPI()
		schemaLoaded = new(sync.Once)
		schemaUsers.Unlock()
	}
}
