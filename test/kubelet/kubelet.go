// Package kubelet stands in for the nodes of a test cluster. It runs nothing: it
// gives each pod the status that a policy asks for, and real controllers do the rest.
// Its statuses and Events are those that the real kubelet gives under make test-node.
package kubelet

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// relist is how soon a pod is looked at again, if it may change by itself.
const relist = 250 * time.Millisecond

// Kubelet marks pods. Until told otherwise, its policy is Ready.
type Kubelet struct {
	client *corev1client.CoreV1Client
	pods   cache.Store
	queue  workqueue.TypedRateLimitingInterface[string]

	mu    sync.RWMutex
	rules []rule
}

type rule struct {
	namespace string
	matches   func(*corev1.Pod) bool
	policy    Policy
}

// Start marks the pods of a namespace, or of all for "", until ctx ends. Run
// only one Kubelet for any namespace.
func Start(ctx context.Context, cfg *rest.Config, namespace string) *Kubelet {
	k := &Kubelet{
		client: corev1client.NewForConfigOrDie(cfg),
		queue:  workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]()),
	}
	enqueue := func(pod any) { k.queue.Add(cache.MetaObjectToName(pod.(*corev1.Pod)).String()) }
	var informer cache.Controller
	k.pods, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(k.client.RESTClient(), "pods", namespace, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, pod any) { enqueue(pod) }},
	})
	context.AfterFunc(ctx, k.queue.ShutDown)
	go informer.RunWithContext(ctx)
	go k.work(ctx)
	return k
}

// Set gives a policy to all pods of a namespace, present and future.
func (k *Kubelet) Set(namespace string, policy Policy) { k.SetPods(namespace, "", policy) }

// SetPods gives a policy to the pods whose name starts with prefix, such as their Deployment's name.
func (k *Kubelet) SetPods(namespace, prefix string, policy Policy) {
	k.SetWhere(namespace, func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, prefix) }, policy)
}

// SetImage gives a policy to the pods whose first container has an image.
func (k *Kubelet) SetImage(namespace, image string, policy Policy) {
	k.SetWhere(namespace, func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == image }, policy)
}

// SetWhere gives a policy to the pods that match. The latest call that matches a
// pod wins, and pods that exist are marked again.
func (k *Kubelet) SetWhere(namespace string, matches func(*corev1.Pod) bool, policy Policy) {
	k.mu.Lock()
	k.rules = append(k.rules, rule{namespace, matches, policy})
	k.mu.Unlock()
	for _, key := range k.pods.ListKeys() {
		k.queue.Add(key)
	}
}

func (k *Kubelet) policy(pod *corev1.Pod) Policy {
	k.mu.RLock()
	defer k.mu.RUnlock()
	policy := Ready
	for _, r := range k.rules {
		if r.namespace == pod.Namespace && r.matches(pod) {
			policy = r.policy
		}
	}
	return policy
}

func (k *Kubelet) work(ctx context.Context) {
	for {
		key, stopped := k.queue.Get()
		if stopped {
			return
		}
		if pod, exists, _ := k.pods.GetByKey(key); exists {
			if err := k.mark(ctx, pod.(*corev1.Pod)); err != nil && !apierrors.IsNotFound(err) {
				k.queue.AddRateLimited(key)
			} else {
				k.queue.Forget(key)
			}
		}
		k.queue.Done(key)
	}
}

func (k *Kubelet) mark(ctx context.Context, pod *corev1.Pod) error {
	policy := k.policy(pod)
	client := k.client.Pods(pod.Namespace)
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	switch {
	case policy == LeftAlone:
		return nil
	case pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds > 0:
		return client.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case pod.DeletionTimestamp != nil || ended:
		return nil
	}
	o := policy.outcome(pod)
	if policy == Realistic {
		var err error
		if o, err = k.withInputs(ctx, pod, o); err != nil {
			return err
		}
	}
	if o.changes {
		k.queue.AddAfter(cache.MetaObjectToName(pod).String(), relist)
	}
	marked := pod.DeepCopy()
	o.mark(marked)
	if equality.Semantic.DeepEqual(marked.Status, pod.Status) {
		return nil
	}
	// The Event comes first, so that a test which has seen the status need not wait for it.
	if err := k.record(ctx, pod, o.warning); err != nil {
		return err
	}
	_, err := client.UpdateStatus(ctx, marked, metav1.UpdateOptions{FieldManager: "kubelet"})
	return err
}

// record creates the Event for a warning, if there is one.
func (k *Kubelet) record(ctx context.Context, pod *corev1.Pod, w warning) error {
	if w == (warning{}) {
		return nil
	}
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", pod.Name, now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Source:         corev1.EventSource{Component: "kubelet"},
		Type:           corev1.EventTypeWarning, Reason: w.reason, Message: w.message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if w.container != "" {
		event.InvolvedObject.FieldPath = "spec.containers{" + w.container + "}"
	}
	_, err := k.client.Events(pod.Namespace).Create(ctx, event, metav1.CreateOptions{FieldManager: "kubelet"})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
