package source

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

var gitRepositories = schema.GroupVersionResource{Group: "source.toolkit.fluxcd.io", Version: "v1", Resource: "gitrepositories"}

// gitRepository is the part of Flux's GitRepository that is read here.
type gitRepository struct {
	Spec struct {
		URL string `json:"url"`
	} `json:"spec"`
	Status struct {
		Artifact   *artifact          `json:"artifact"`
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type artifact struct {
	URL      string `json:"url"`
	Revision string `json:"revision"`
	Digest   string `json:"digest"`
}

func decodeGitRepository(u *unstructured.Unstructured) (*gitRepository, error) {
	repo := &gitRepository{}
	return repo, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, repo)
}

// trouble gives only the reason: Flux's message can quote a URL with its token.
func (g *gitRepository) trouble() string {
	for _, c := range g.Status.Conditions {
		if c.Type == "Ready" && c.Status != metav1.ConditionTrue {
			return " (" + problem.Printable(c.Reason) + ")"
		}
	}
	return ""
}

// content is what a fetch depends on.
func (g *gitRepository) content() string {
	if g == nil || g.Status.Artifact == nil {
		return ""
	}
	return fmt.Sprint(g.Spec.URL, *g.Status.Artifact)
}

// gitRepositoryReader reads one GitRepository, from a watch while it has one.
type gitRepositoryReader struct {
	client  dynamic.ResourceInterface
	name    string
	watched atomic.Pointer[gitRepository]
}

func (r *gitRepositoryReader) latest(ctx context.Context) (*gitRepository, error) {
	if repo := r.watched.Load(); repo != nil {
		return repo, nil
	}
	return r.get(ctx)
}

func (r *gitRepositoryReader) get(ctx context.Context) (*gitRepository, error) {
	// A blip is ridden out, but a loop with no deadline must still hear of an outage.
	patience, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	var u *unstructured.Unstructured
	err := cluster.Retry(patience, func() (err error) {
		u, err = r.client.Get(patience, r.name, metav1.GetOptions{})
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, problem.Hint(errors.New("no such GitRepository"), "`kubectl get gitrepositories.v1.%s -A` lists them", gitRepositories.Group)
	case apierrors.IsForbidden(err):
		return nil, problem.Hint(err, "grant get and watch on %s", gitRepositories.GroupResource())
	case err != nil:
		return nil, err
	}
	return decodeGitRepository(u)
}

// watch signals changed whenever the artifact may have changed, until ctx ends.
// While it cannot watch, latest falls back to a request.
func (r *gitRepositoryReader) watch(ctx context.Context, changed chan<- struct{}) {
	const shortest, longest = time.Second, 5 * time.Minute
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", r.name).String()}
	announced := ""
	for pause := shortest; ; pause = min(2*pause, longest) {
		// With no resourceVersion, a watch begins with the object as it is.
		if w, err := r.client.Watch(ctx, options); err == nil {
			for event := range w.ResultChan() {
				repo := watchedState(event)
				if r.watched.Store(repo); repo != nil {
					pause = shortest
				}
				if repo.content() != announced {
					announced = repo.content()
					select {
					case changed <- struct{}{}:
					default:
					}
				}
			}
			w.Stop()
			r.watched.Store(nil)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// watchedState returns nil unless the event holds an object that exists.
func watchedState(event watch.Event) *gitRepository {
	if u, ok := event.Object.(*unstructured.Unstructured); ok && (event.Type == watch.Added || event.Type == watch.Modified) {
		if repo, err := decodeGitRepository(u); err == nil {
			return repo
		}
	}
	return nil
}
