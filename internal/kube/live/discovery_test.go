package live

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

func TestDiscoveryPacing(t *testing.T) {
	const (
		ms    = time.Millisecond
		never = -1
	)
	for name, tc := range map[string]struct {
		// redefined and discovered say how long ago each happened.
		redefined, discovered time.Duration
		unfollowed            bool
		readNow               bool
		retryIn               time.Duration
	}{
		"nothing has changed":             {redefined: never, discovered: time.Hour},
		"a change just now":               {redefined: 0, discovered: time.Hour, readNow: true, retryIn: 50 * ms},
		"a change, and read too recently": {redefined: 0, discovered: 49 * ms, retryIn: 50 * ms},
		"slower as the change ages":       {redefined: 2000 * ms, discovered: 500 * ms, readNow: true, retryIn: 500 * ms},
		"last read within the lag":        {redefined: time.Hour, discovered: time.Hour - discoveryLag + 1, readNow: true, retryIn: pollInterval},
		"read since the lag ended":        {redefined: time.Hour, discovered: time.Hour - discoveryLag},
		"no right to follow CRDs":         {redefined: never, discovered: pollInterval, unfollowed: true, readNow: true, retryIn: pollInterval},
		"no right, and read too recently": {redefined: never, discovered: pollInterval - 1, unfollowed: true, retryIn: pollInterval},
	} {
		bubble(t, name, func(t *testing.T) {
			c := NewCache(t.Context(), nil)
			c.discovered = time.Now().Add(-tc.discovered)
			c.redefined["other.example.com"] = time.Now()
			if tc.redefined != never {
				c.redefined["example.com"] = time.Now().Add(-tc.redefined)
			}
			if readNow, retryIn := c.paceDiscovery("example.com", !tc.unfollowed); readNow != tc.readNow || retryIn != tc.retryIn {
				t.Errorf("got %v and %v, want %v and %v", readNow, retryIn, tc.readNow, tc.retryIn)
			}
			if readNow, _ := c.paceDiscovery("example.com", !tc.unfollowed); readNow {
				t.Error("the next to ask reads discovery again")
			}
		})
	}
}

// So it is for a replica that takes over long after the one before it has added a CRD.
func TestDiscoveryIsReadOnceMoreWhenDefinitionsAreFirstFollowed(t *testing.T) {
	crds := cluster.Resource{Kind: object.CRD.Kind}
	crds.Group = object.CRD.Group
	for name, tc := range map[string]struct {
		key     feedKey
		readNow bool
	}{
		"all CRDs":     {feedKey{resource: crds}, true},
		"our own CRDs": {feedKey{resource: crds, ours: true}, false},
		"another kind": {feedKey{resource: cluster.Resource{Kind: "ConfigMap"}}, false},
	} {
		bubble(t, name, func(t *testing.T) {
			c := NewCache(t.Context(), nil)
			crd := &item{ObjectMeta: &metav1.ObjectMeta{Name: "widgets.example.com", CreationTimestamp: metav1.Now()}}
			time.Sleep(time.Hour)
			f := &feed{feedKey: tc.key, cache: c}
			for _, want := range []bool{tc.readNow, false} {
				f.replace(map[types.NamespacedName]*item{crd.key(): crd}, "1")
				if readNow, _ := c.paceDiscovery("example.com", true); readNow != want {
					t.Errorf("discovery is read: %t, want %t", readNow, want)
				}
				time.Sleep(time.Hour)
			}
		})
	}
}
