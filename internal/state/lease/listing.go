package lease

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Listing is all of evenkeel's Leases as one request has found them.
type Listing struct {
	byName map[string]*coordinationv1.Lease
	took   time.Duration
}

// List reads them.
func List(ctx context.Context, c *cluster.Cluster) (*Listing, error) {
	client, err := clientOf(c)
	if err != nil {
		return nil, err
	}
	sent := time.Now()
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: object.StateLabel})
	if err != nil {
		return nil, fmt.Errorf("listing the Leases in %s: %w", c.StateNamespace, err)
	}
	all := &Listing{byName: map[string]*coordinationv1.Lease{}, took: time.Since(sent)}
	for i := range list.Items {
		all.byName[list.Items[i].Name] = &list.Items[i]
	}
	return all, nil
}

// Released returns the version of a bundle's Lease if its last holder has given it up, and otherwise "".
func (l *Listing) Released(bundle string) string {
	if l == nil {
		return ""
	}
	lease := l.byName[nameOf(bundle)]
	if lease == nil || holderOf(lease) != "" {
		return ""
	}
	return lease.ResourceVersion
}

// revisionAnnotation is a hint that saves requests. Nothing goes wrong if it is missing or stale.
const revisionAnnotation = "evenkeel.dev/taken-for"

// TakenFor returns the revision for which a sync last took a bundle's Lease, or "".
func (l *Listing) TakenFor(bundle string) string {
	if l == nil || l.byName[nameOf(bundle)] == nil {
		return ""
	}
	return l.byName[nameOf(bundle)].Annotations[revisionAnnotation]
}

func nameOf(bundle string) string { return "evenkeel-" + bundle }

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func clientOf(c *cluster.Cluster) (coordinationclient.LeaseInterface, error) {
	client, err := coordinationclient.NewForConfigAndClient(c.State.Config, c.State.HTTP)
	if err != nil {
		return nil, err
	}
	return client.Leases(c.StateNamespace), nil
}
