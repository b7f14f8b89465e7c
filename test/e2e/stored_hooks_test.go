package e2e

import "time"

// Hooks and objects that are left out today. The first release applied them all as ordinary objects.
func storedRecordHooks(format string) func(*env) {
	return func(e *env) {
		inFormat(e, format, configMapYAML("app", "one")+
			argoJob("before", "PreSync", "HookSucceeded", 0)+argoJob("removed", "Sync", "", 0)+argoJob("after", "PostSync", "", 0)+
			argoHook(helmObject("Secret", "brief", "token: throwaway"), "PreSync", "HookSucceeded", 0)+
			argoHook(configMapYAML("stays", "x"), "PostSync", "", 0)+helmJob("seed", "pre-install,pre-upgrade", "", -1)+
			argoJob("teardown", "PostDelete", "", 0)+argoHook(configMapYAML("skipped", "x"), "Skip", "", 0)+
			annotated(configMapYAML("local", "x"), `config.kubernetes.io/local-config: "true"`))
		e.Sync().Exit(0)
		e.Delete("Job/removed")
	}
}

func storedCheckHooks(file string) func(*env, time.Duration) {
	return func(e *env, _ time.Duration) {
		applied := e.Exists("Job/teardown")
		e.Diff().Exit(0)
		e.Sync().Exit(0).Wrote(0)
		helmWritesNothing(e.Sync().Exit(0))
		e.Evenkeel("status").Exit(0)

		e.Repo.Edit(file, "one", "two")
		wantJobs(e.Sync().Exit(0).Omits("not pruned"), "seed", "before", "removed", "after")
		helmWritesNothing(e.Sync().Exit(0))
		e.Evenkeel("status").Exit(0)
		for _, ref := range []string{"Job/teardown", "ConfigMap/skipped", "ConfigMap/local"} {
			if e.Exists(ref) != applied {
				e.T.Errorf("%s was created or deleted", ref)
			}
		}
		e.Evenkeel("delete", "app").Exit(0)
		e.Eventually("no Job is left", func() bool { return len(e.List("Job")) == 0 })
	}
}
