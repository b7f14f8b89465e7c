package loop

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// recorder writes Events about a bundle's inventory, which needs rights in the
// state namespace only. It never holds up a pass: when it falls behind, it drops Events.
type recorder struct {
	cluster *cluster.Cluster
	queue   chan *corev1.Event
	done    chan struct{}
	giveUp  context.CancelFunc
	// uids maps a bundle to the UID of its inventory, by which kubectl describe finds Events.
	uids sync.Map
}

func startRecorder(ctx context.Context, c *cluster.Cluster, log *logrus.Logger) *recorder {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	r := &recorder{cluster: c, queue: make(chan *corev1.Event, 256), done: make(chan struct{}), giveUp: cancel}
	go func() {
		defer close(r.done)
		warned := false
		for event := range r.queue {
			_, err := c.Core.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{FieldManager: object.StateManager})
			if cluster.IgnoreAbsent(err) != nil && !cluster.Transient(err) && ctx.Err() == nil && !warned {
				log.WithError(err).Warn("Events cannot be recorded")
				warned = true
			}
		}
	}()
	return r
}

func (r *recorder) locate(bundle string, head metav1.ObjectMeta) {
	if head.UID != "" {
		r.uids.Store(bundle, head)
	}
}

func (r *recorder) record(bundle, eventType, reason, message string) {
	id, now := inventory.ID(r.cluster, bundle), metav1.Now()
	stored, _ := r.uids.Load(bundle)
	head, _ := stored.(metav1.ObjectMeta)
	if runes := []rune(message); len(runes) > 1000 {
		message = string(runes[:1000])
	}
	select {
	case r.queue <- &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: id.Namespace, GenerateName: "evenkeel-" + bundle + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: id.Kind, Namespace: id.Namespace, Name: id.Name, UID: head.UID},
		Type:           eventType, Reason: reason, Message: problem.Printable(message),
		Source:         corev1.EventSource{Component: object.StateManager},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}:
	default:
	}
}

// close sends what is queued, if that takes no more than a moment.
func (r *recorder) close() {
	close(r.queue)
	time.AfterFunc(2*time.Second, r.giveUp)
	<-r.done
}
