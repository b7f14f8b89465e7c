package inventory

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// ErrChanged means that someone else has written the inventory since it was read.
var ErrChanged = errors.New("the inventory was changed by another writer")

func configMaps(c *cluster.Cluster) corev1client.ConfigMapInterface {
	return c.State.Core.ConfigMaps(c.StateNamespace)
}

// Save stores the inventory, if it differs from what is stored.
func (inv *Inventory) Save(ctx context.Context, c *cluster.Cluster) error {
	if err := inv.save(ctx, c); err != nil {
		return fmt.Errorf("saving the inventory of %s: %w", inv.Bundle, err)
	}
	return nil
}

// Forget has the next Save write everything, for when the stored copy is gone.
func (inv *Inventory) Forget() { inv.stored = stored{} }

func (inv *Inventory) save(ctx context.Context, c *cluster.Cluster) error {
	summary, err := json.MarshalIndent(inv, "", " ")
	if err != nil {
		return err
	}
	old := inv.stored.head
	head := &corev1.ConfigMap{
		ObjectMeta: cluster.StateMeta(c.StateNamespace, prefix+inv.Bundle, headState, format),
		Data:       map[string]string{summaryKey: string(summary)},
	}
	if inv.Config != "" {
		head.Labels[configLabel] = inv.Config
	}
	if old != nil && !inv.changed {
		head.BinaryData, head.Data[shardsKey] = old.BinaryData, old.Data[shardsKey]
		if same(head, old) && old.Labels[configLabel] == inv.Config && !inv.Orphaned {
			return nil
		}
	} else if err := inv.writeShards(ctx, c, head); err != nil {
		return err
	}
	if err := inv.writeHead(ctx, c, head); err != nil {
		return err
	}
	sharded := head.Data[shardsKey] != "" || old != nil && old.Data[shardsKey] != ""
	changed := inv.changed
	inv.changed, inv.Orphaned = false, false
	if sharded && changed {
		return sweep(ctx, c, inv.Bundle, strings.Fields(head.Data[shardsKey]))
	}
	return nil
}

func same(a, b *corev1.ConfigMap) bool {
	return a != nil && b != nil && maps.Equal(a.Data, b.Data) && maps.EqualFunc(a.BinaryData, b.BinaryData, bytes.Equal)
}

// writeShards puts the first part of the entries in head and stores the rest.
func (inv *Inventory) writeShards(ctx context.Context, c *cluster.Cluster, head *corev1.ConfigMap) error {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid.
	if err := errors.Join(json.NewEncoder(w).Encode(inv.Entries(nil)), w.Close()); err != nil {
		return err
	}
	var names []string
	for part := range slices.Chunk(packed.Bytes(), shardSize) {
		data := map[string][]byte{entriesKey: part}
		if head.BinaryData == nil {
			head.BinaryData = data
			continue
		}
		name := fmt.Sprintf("%s.%.8x", head.Name, sha256.Sum256(part))
		shard := &corev1.ConfigMap{ObjectMeta: cluster.StateMeta(c.StateNamespace, name, shardState, format), BinaryData: data}
		shard.Labels[shardLabel] = inv.Bundle
		if _, err := create(ctx, c, shard); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		names = append(names, name)
	}
	head.Data[shardsKey] = strings.Join(names, "\n")
	return nil
}

func (inv *Inventory) writeHead(ctx context.Context, c *cluster.Cluster, head *corev1.ConfigMap) error {
	s := &inv.stored
	earlier := s.attempt
	s.attempt = head
	written, err := put(ctx, c, head, s.head)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		// Our own lost write, or a change to the metadata, is no other writer.
		var current *corev1.ConfigMap
		if current, err = configMaps(c).Get(ctx, head.Name, metav1.GetOptions{}); err != nil {
			s.attempt = earlier
			return err
		}
		if !same(current, earlier) && !same(current, s.head) && !same(current, head) {
			return ErrChanged
		}
		s.head = current
		written, err = put(ctx, c, head, current)
	}
	if err == nil {
		*s = stored{head: written}
	}
	return err
}

func put(ctx context.Context, c *cluster.Cluster, head, old *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	if old != nil {
		update := *head
		update.ResourceVersion = old.ResourceVersion
		written, err := configMaps(c).Update(ctx, &update, metav1.UpdateOptions{FieldManager: object.StateManager})
		if !apierrors.IsNotFound(err) {
			return written, err
		}
	}
	return create(ctx, c, head)
}

func create(ctx context.Context, c *cluster.Cluster, cm *corev1.ConfigMap) (created *corev1.ConfigMap, err error) {
	err = c.CreateState(ctx, func() (err error) {
		created, err = configMaps(c).Create(ctx, cm, metav1.CreateOptions{FieldManager: object.StateManager})
		return err
	})
	return created, err
}

// sweep deletes a bundle's shards other than those to keep.
func sweep(ctx context.Context, c *cluster.Cluster, bundle string, keep []string) error {
	shards, err := listMetadata(ctx, c, shardLabel+"="+bundle)
	if err != nil {
		return err
	}
	for _, shard := range shards {
		if !slices.Contains(keep, shard.Name) {
			if err := configMaps(c).Delete(ctx, shard.Name, metav1.DeleteOptions{}); cluster.IgnoreAbsent(err) != nil {
				return err
			}
		}
	}
	return nil
}

// Remove deletes a bundle's inventory.
func Remove(ctx context.Context, c *cluster.Cluster, bundle string) error {
	err := cluster.IgnoreAbsent(configMaps(c).Delete(ctx, prefix+bundle, metav1.DeleteOptions{}))
	if err == nil {
		err = sweep(ctx, c, bundle, nil)
	}
	if err != nil {
		return fmt.Errorf("removing the inventory of %s: %w", bundle, err)
	}
	return nil
}

// ConfigID returns the value of Inventory.Config for an evenkeel.yaml.
func ConfigID(repository, dir string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(repository+"\n"+dir)))
}

// MarkOrphans marks the bundles that a config once listed and no longer does,
// and returns their names.
func MarkOrphans(ctx context.Context, c *cluster.Cluster, configID string, listed func(bundle string) bool) ([]string, error) {
	heads, err := listMetadata(ctx, c, configLabel+"="+configID)
	if err != nil {
		return nil, fmt.Errorf("listing inventories: %w", err)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, orphanedAnnotation)
	var orphans []string
	for _, head := range heads {
		name := strings.TrimPrefix(head.Name, prefix)
		if listed(name) {
			continue
		}
		orphans = append(orphans, name)
		if head.Annotations[orphanedAnnotation] == "true" {
			continue
		}
		_, err := configMaps(c).Patch(ctx, head.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: object.StateManager})
		if cluster.IgnoreAbsent(err) != nil {
			return nil, fmt.Errorf("marking %s as orphaned: %w", name, err)
		}
	}
	return orphans, nil
}
