package inventory

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// An inventory is a head ConfigMap and, past shardSize, further ConfigMaps named
// by their content. Shards are written before the head that names them, so a
// reader sees the old inventory or the new one and never a mixture.
const (
	format    = 1
	prefix    = "evenkeel-inventory-"
	shardSize = 700 << 10

	headState  = "inventory"
	shardState = "inventory-shard"
	shardLabel = "evenkeel.dev/inventory"

	configLabel        = "evenkeel.dev/config"
	orphanedAnnotation = "evenkeel.dev/orphaned"

	summaryKey = "summary.json"
	shardsKey  = "shards"
	entriesKey = "entries.json.gz"
)

// stored is what the cluster holds, as far as we know.
type stored struct {
	head *corev1.ConfigMap
	// attempt is a head whose write may have succeeded without our hearing of it.
	attempt *corev1.ConfigMap
}

// ID returns the identity of a bundle's head ConfigMap.
func ID(c *cluster.Cluster, bundle string) object.ID {
	return object.NewID(object.ConfigMap, c.StateNamespace, prefix+bundle)
}

// Stored returns the metadata of the head ConfigMap; it is empty if there is none.
func (inv *Inventory) Stored() metav1.ObjectMeta {
	if inv.stored.head == nil {
		return metav1.ObjectMeta{}
	}
	return inv.stored.head.ObjectMeta
}

// Load reads a bundle's inventory. It returns nil if there is none.
func Load(ctx context.Context, c *cluster.Cluster, bundle string) (*Inventory, error) {
	var inv *Inventory
	// A writer may remove the shards between our reading the head and them.
	for range 3 {
		head, err := configMaps(c).Get(ctx, prefix+bundle, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		if err != nil {
			return nil, fmt.Errorf("reading the inventory of %s: %w", bundle, err)
		}
		if inv, err = open(ctx, c, head); err != nil || inv.Damaged == nil {
			return inv, err
		}
	}
	return inv, nil
}

// Names lists the bundles that have an inventory.
func Names(ctx context.Context, c *cluster.Cluster) ([]string, error) {
	heads, err := listMetadata(ctx, c, object.StateLabel+"="+headState)
	if err != nil {
		return nil, fmt.Errorf("listing inventories: %w", err)
	}
	names := make([]string, len(heads))
	for i, head := range heads {
		names[i] = strings.TrimPrefix(head.Name, prefix)
	}
	slices.Sort(names)
	return names, nil
}

// Summary reads all of an inventory but its entries from a head ConfigMap.
func Summary(head *corev1.ConfigMap) (*Inventory, error) {
	id := object.NewID(object.ConfigMap, head.Namespace, head.Name)
	if err := cluster.CheckFormat(id, head, format); err != nil {
		return nil, err
	}
	inv := New(strings.TrimPrefix(head.Name, prefix))
	if err := json.Unmarshal([]byte(head.Data[summaryKey]), inv); err != nil {
		return nil, problem.Hint(fmt.Errorf("%s: the inventory is damaged: %w", id, err),
			"delete that ConfigMap; the next sync rebuilds it and deletes nothing")
	}
	inv.Config, inv.Orphaned = head.Labels[configLabel], head.Annotations[orphanedAnnotation] == "true"
	inv.stored.head = head
	return inv, nil
}

func open(ctx context.Context, c *cluster.Cluster, head *corev1.ConfigMap) (*Inventory, error) {
	inv, err := Summary(head)
	if err != nil {
		return nil, err
	}
	packed := slices.Clone(head.BinaryData[entriesKey])
	for _, name := range strings.Fields(head.Data[shardsKey]) {
		shard, err := configMaps(c).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("reading the inventory of %s: %w", inv.Bundle, err)
		}
		packed = append(packed, shard.BinaryData[entriesKey]...)
	}
	entries, err := unpack(packed)
	if err != nil {
		inv.Damaged, inv.changed = fmt.Errorf("the inventory's list of objects is damaged (%w), so it is rebuilt and nothing is pruned", err), true
	}
	for _, e := range entries {
		inv.entries[e.ID] = e
	}
	return inv, nil
}

func unpack(packed []byte) ([]Entry, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if _, err := text.ReadFrom(r); err != nil {
		return nil, err
	}
	var entries []Entry
	if err := json.Unmarshal(text.Bytes(), &entries); err != nil {
		return nil, err
	}
	return entries, nil
}

func listMetadata(ctx context.Context, c *cluster.Cluster, selector string) ([]metav1.PartialObjectMetadata, error) {
	list, err := c.State.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).
		Namespace(c.StateNamespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
