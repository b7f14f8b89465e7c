package inventory

import (
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/state/chunked"
)

// The stored format, which docs/formats.md describes. The head ConfigMap has the
// summary and the first chunk of the entries. It calls the further chunks shards.
const (
	format    = 1
	prefix    = "evenkeel-inventory-"
	shardSize = 700 << 10

	// Values of object.StateLabel.
	headState  = "inventory"
	shardState = "inventory-shard"

	shardLabel         = "evenkeel.dev/inventory"
	configLabel        = "evenkeel.dev/config"
	orphanedAnnotation = "evenkeel.dev/orphaned"

	summaryKey = "summary.json"
	shardsKey  = "shards"
	entriesKey = "entries.json.gz"
)

// storeOf returns the store of one bundle's inventory.
func storeOf(c *cluster.Cluster, bundle string) chunked.Store {
	return chunked.Store{Cluster: c, Layout: chunked.Layout{
		Kind:        chunked.ConfigMaps,
		Key:         entriesKey,
		ChunkSize:   shardSize,
		Compression: gzip.BestSpeed,
		Index:       shardIndex{bundle},
		Selector:    shardLabel + "=" + bundle,
	}}
}

// listHeads returns the metadata of the heads, of whatever bundle, that a label selector matches.
func listHeads(ctx context.Context, c *cluster.Cluster, selector string) ([]metav1.PartialObjectMetadata, error) {
	heads, err := storeOf(c, "").List(ctx, selector)
	if err != nil {
		return nil, fmt.Errorf("listing inventories: %w", err)
	}
	return heads, nil
}

// shardIndex names each shard by its own digest, and lists the names in the head.
type shardIndex struct{ bundle string }

func (x shardIndex) Link(head *chunked.Object, chunks [][]byte) []metav1.ObjectMeta {
	var names []string
	var shards []metav1.ObjectMeta
	for _, chunk := range chunks[1:] {
		name := fmt.Sprintf("%s.%.8x", head.Name, sha256.Sum256(chunk))
		shard := cluster.StateMeta(head.Namespace, name, shardState, format)
		shard.Labels[shardLabel] = x.bundle
		names = append(names, name)
		shards = append(shards, shard)
	}
	head.Data[shardsKey] = strings.Join(names, "\n")
	return shards
}

func (shardIndex) Names(head *chunked.Object) iter.Seq[string] {
	return strings.FieldsSeq(head.Data[shardsKey])
}

// Verify leaves it all to gzip, since the head has no digest of the whole.
func (shardIndex) Verify(*chunked.Object, []byte, string) error { return nil }
