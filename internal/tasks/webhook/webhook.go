// Package webhook takes out an admission webhook that git has dropped, ahead of its
// turn. One that fails closed and has lost its backend would refuse every write that
// it covers, and with them the very upgrade whose end its removal waits for.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// Leaving is a fail-closed webhook that git has dropped.
type Leaving struct {
	Name    string
	Service object.ID
	Port    int64
	config  *unstructured.Unstructured
}

// Dropped returns the fail-closed webhooks of a live configuration that call a
// Service, and that applying next as manager would remove. next is nil if the
// configuration is to be pruned.
func Dropped(live *unstructured.Unstructured, next object.Map, manager string) []Leaving {
	owners := fields.OwnersOf(live.GetManagedFields())
	var leaving []Leaving
	for i, w := range object.MapsAt(live.Object, "webhooks") {
		name := object.StringAt(w, "name")
		service := object.MapAt(w, "clientConfig", "service")
		stays := slices.ContainsFunc(object.MapsAt(next, "webhooks"), func(other object.Map) bool { return other["name"] == name })
		ours := next == nil || slices.Contains(owners.Of(live.Object, fields.Field("webhooks").Item(i).Child("name")), manager)
		if service == nil || w["failurePolicy"] == "Ignore" || stays || !ours {
			continue
		}
		port, _ := service["port"].(int64) // The server has defaulted it.
		id := object.NewID(object.Service, object.StringAt(service, "namespace"), object.StringAt(service, "name"))
		leaving = append(leaving, Leaving{Name: name, Service: id, Port: port, config: live})
	}
	return leaving
}

// HasPortIn reports whether a Service has the port that the webhook calls.
func (l Leaving) HasPortIn(service object.Map) bool {
	return slices.ContainsFunc(object.MapsAt(service, "spec", "ports"), func(port object.Map) bool { return port["port"] == l.Port })
}

// Failed reports whether err says that the API server could not call the webhook.
func (l Leaving) Failed(err error) bool {
	return err != nil && strings.Contains(err.Error(), fmt.Sprintf("failed calling webhook %q", l.Name))
}

// Retire returns the task that takes webhooks of one Service out of their
// configurations. It takes that Service's turn, and holds it.
func Retire(c *cluster.Cluster, webhooks []Leaving) task.Task {
	t := task.Task{Kind: task.Webhook, Object: webhooks[0].Service, Traits: task.Traits{ActsForObject: true}}
	t.Holds = []object.ID{t.Object}
	var names []string
	for _, l := range webhooks {
		names = append(names, l.Name)
		if id := object.IDOf(l.config); !slices.Contains(t.Writes, id) {
			t.Writes = append(t.Writes, id)
		}
	}
	t.Summary = "can no longer serve a webhook that git drops, which is removed first: " + strings.Join(names, ", ")
	t.Done = "is no longer called for " + strings.Join(names, ", ")
	t.Run = func(ctx context.Context, _ func(string)) (task.Result, error) {
		for _, l := range webhooks {
			if err := l.remove(ctx, c); err != nil {
				return task.Result{}, fmt.Errorf("removing %s from %s: %w", l.Name, object.IDOf(l.config), err)
			}
		}
		return task.Result{}, nil
	}
	return t
}

func (l Leaving) remove(ctx context.Context, c *cluster.Cluster) error {
	resource, err := c.Resource(ctx, l.config.GroupVersionKind().GroupKind(), "")
	if err != nil {
		return err
	}
	patch, err := json.Marshal(object.Map{
		"metadata": object.Map{"uid": l.config.GetUID()},
		"webhooks": []object.Map{{"name": l.Name, "$patch": "delete"}},
	})
	if err != nil {
		return err
	}
	_, err = c.Client(resource, "").Patch(ctx, l.config.GetName(), types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: object.StateManager})
	return cluster.IgnoreAbsent(err)
}
