package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

// olmOperator stands in for an operator's pods: it answers at each Service that
// asks for a certificate, with the certificate that the pods would mount.
type olmOperator struct {
	*kube.Client // in the operator's namespace
	e            *env
	served       map[string]bool

	mu    sync.Mutex
	calls map[string]int
}

func olmOperatorIn(e *env, namespace string) *olmOperator {
	return &olmOperator{Client: e.In(namespace), e: e, served: map[string]bool{}, calls: map[string]int{}}
}

// During serves the Services that appear while c runs, and waits for its end.
func (o *olmOperator) During(c *command) *command {
	o.e.T.Helper()
	o.e.Eventually(c.String()+" ends", func() bool {
		running := c.Running()
		o.serve()
		return !running
	})
	return c.Wait()
}

func (o *olmOperator) serve() {
	for _, service := range o.List("Service") {
		name := service.GetName()
		secret := service.GetAnnotations()[object.ServingCertAnnotation]
		port, _ := object.MapsAt(service.Object, "spec", "ports")[0]["port"].(int64)
		if secret != "" && !o.served[name] && port >= 1024 { // A lower port needs root.
			o.served[name] = true
			o.e.CP.Serve(o.e.T, o.Namespace, name, o.e.CP.SecretCertificate(o.Namespace, secret), o)
		}
	}
}

// Calls counts the reviews that were posted to a path.
func (o *olmOperator) Calls(path string) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.calls[path]
}

// ServeHTTP admits everything, renames a field between versions, and serves
// aggregated APIs that have no resources.
func (o *olmOperator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodGet {
		if version, ok := strings.CutPrefix(r.URL.Path, "/apis/"); ok && strings.Count(version, "/") == 1 {
			_ = json.NewEncoder(w).Encode(metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: version})
		} else {
			http.NotFound(w, r)
		}
		return
	}
	var review object.Map
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	o.mu.Lock()
	o.calls[r.URL.Path]++
	o.mu.Unlock()
	response := object.Map{"uid": object.At(review, "request", "uid"), "allowed": true}
	if review["kind"] == "ConversionReview" {
		response["result"] = object.Map{"status": metav1.StatusSuccess}
		response["convertedObjects"] = olmConvert(object.MapAt(review, "request"))
	}
	_ = json.NewEncoder(w).Encode(object.Map{"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
}

// olmConvert converts between v1, which has spec.colour, and v2, which has spec.light.
func olmConvert(request object.Map) []object.Map {
	version := object.StringAt(request, "desiredAPIVersion")
	objects := object.MapsAt(request, "objects")
	from := "light"
	to := "colour"
	if strings.HasSuffix(version, "/v2") {
		from, to = to, from
	}
	for _, o := range objects {
		o["apiVersion"] = version
		if spec := object.MapAt(o, "spec"); spec[from] != nil {
			spec[to] = spec[from]
			delete(spec, from)
		}
	}
	return objects
}

// WantReplicaSets checks the number of Deployments, and of the ReplicaSets of each.
func (o *olmOperator) WantReplicaSets(deployments, each int) {
	o.e.T.Helper()
	list := o.List("Deployment")
	if len(list) != deployments {
		o.e.T.Fatalf("%d Deployments, want %d", len(list), deployments)
	}
	for _, d := range list {
		if got := o.ReplicaSets(d.GetName()); got != each {
			o.e.T.Fatalf("%s has %d ReplicaSets, want %d", d.GetName(), got, each)
		}
	}
}
