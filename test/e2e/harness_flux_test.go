package e2e

import "sync"

var buildFlux = sync.OnceValues(func() (string, error) { return build("test/flux", ".", "flux") })

// Flux applies the repository's work tree once with Flux's own library, as
// kustomize-controller would, under a user of its own. It exits 1 if it is
// refused. Objects must name their namespace.
func (e *env) Flux() *command {
	e.T.Helper()
	path, err := buildFlux()
	if err != nil {
		e.T.Fatal(err)
	}
	flux := *e
	flux.User = e.CP.Admin(e.T, e.Namespace+"-flux")
	return flux.StartProgram(path, e.Repo.Dir).Wait()
}
