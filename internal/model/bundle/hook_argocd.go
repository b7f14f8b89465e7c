package bundle

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const (
	argoEventAnnotation  = "argocd.argoproj.io/hook"
	argoPolicyAnnotation = "argocd.argoproj.io/hook-delete-policy"
	waveAnnotation       = "argocd.argoproj.io/sync-wave"
)

// Argo CD's events that evenkeel has.
const (
	PreSync  = "PreSync"
	Sync     = "Sync"
	PostSync = "PostSync"
)

const skip = "Skip"

var (
	argoEvents = []string{PreSync, Sync, PostSync, "SyncFail", "PreDelete", "PostDelete", skip}
	// Argo CD does not tell an install from an upgrade.
	argoEventOf  = map[string]string{"pre-install": PreSync, "pre-upgrade": PreSync, "post-install": PostSync, "post-upgrade": PostSync}
	helmPolicyOf = map[string]string{"HookSucceeded": DeleteOnSuccess, "HookFailed": DeleteOnFailure}
)

// argoHookOf reads an object's annotations as Argo CD does.
func argoHookOf(o Object, inChart bool) Hook {
	h := Hook{Object: o, Dialect: ArgoCD, Events: items(object.Annotation(o.Object, argoEventAnnotation))}
	known := slices.ContainsFunc(h.Events, func(e string) bool { return slices.Contains(argoEvents, e) })
	if helm := HelmEvents(o.Object); !known && !inChart && len(helm) > 0 && !slices.Equal(helm, []string{"crd-install"}) {
		h.Dialect = HelmInArgoCD
		h.Events = nil
		for _, event := range helm {
			h.Events = append(h.Events, cmp.Or(argoEventOf[event], event))
		}
	}
	if len(h.Events) == 0 {
		return Hook{Object: o}
	}
	h.Policies = words(object.Annotation(o.Object, policyAnnotation))
	for _, policy := range items(object.Annotation(o.Object, argoPolicyAnnotation)) {
		if mapped := helmPolicyOf[policy]; mapped != "" {
			h.Policies = append(h.Policies, mapped)
		}
	}
	wave, hasWave := o.Wave()
	if !hasWave {
		wave = helmWeight(o.Object)
	}
	h.Weight = wave
	h.Stays = h.stays()
	return h
}

// Wave returns the object's sync wave, and whether it names one.
func (o Object) Wave() (wave int, named bool) {
	wave, err := strconv.Atoi(strings.TrimSpace(object.Annotation(o.Object, waveAnnotation)))
	if err != nil {
		return 0, false
	}
	return wave, true
}
