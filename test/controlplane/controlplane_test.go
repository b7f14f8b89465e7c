package controlplane_test

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

func TestMain(m *testing.M) { controlplane.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func core(id *controlplane.Identity) *corev1client.CoreV1Client {
	return corev1client.NewForConfigOrDie(id.Config)
}

func configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func TestAuditTellsUsersAndDryRunsApart(t *testing.T) {
	cp := controlplane.Shared(t)
	maps := core(cp.Admin(t, "ann")).ConfigMaps("default")
	_, err := maps.Create(t.Context(), configMap("before"), metav1.CreateOptions{})
	must(t, err)

	mark := cp.Mark()
	_, err = maps.Create(t.Context(), configMap("dry"), metav1.CreateOptions{DryRun: []string{"All"}})
	must(t, err)
	must(t, maps.Delete(t.Context(), "before", metav1.DeleteOptions{}))
	_, err = core(cp.User(t, "anne")).ConfigMaps("default").Create(t.Context(), configMap("denied"), metav1.CreateOptions{})
	if !apierrors.IsForbidden(err) {
		t.Errorf("a user without rights got %v", err)
	}

	all := cp.Requests(t, mark, "ann")
	if w := all.Writes(); len(all) != 2 || len(all.DryRuns()) != 1 || len(w) != 1 || w[0].Name != "before" || w[0].Code != http.StatusOK {
		t.Errorf("want one dry run and one delete, got%v", all)
	}
}

func TestServiceAccountHasOnlyItsOwnRights(t *testing.T) {
	id := controlplane.Shared(t).ServiceAccount(t, "default", "default")
	_, err := core(id).Secrets("default").List(t.Context(), metav1.ListOptions{})
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), id.Name) {
		t.Errorf("want %s forbidden, got %v", id.Name, err)
	}
}

func TestFurtherAPIServerSharesEtcdAndRestarts(t *testing.T) {
	cp := controlplane.Shared(t)
	second := cp.AddAPIServer(t, cp.EtcdURL)
	maps := core(second.Identity).ConfigMaps("default")
	_, err := maps.Create(t.Context(), configMap("kept"), metav1.CreateOptions{})
	must(t, err)
	if got := cp.EtcdValues(t, "/registry/configmaps/default/kept"); len(got) != 1 {
		t.Errorf("etcd holds %d keys for the ConfigMap", len(got))
	}
	second.RestartAPIServer(t)
	_, err = maps.Get(t.Context(), "kept", metav1.GetOptions{})
	must(t, err)
}

func TestAPIServerCallsServices(t *testing.T) {
	cp := controlplane.Shared(t)
	client := core(cp.Identity).RESTClient()
	create := func(path, body string) error {
		return client.Post().AbsPath(path).SetHeader("Content-Type", "application/yaml").Body([]byte(body)).Do(t.Context()).Error()
	}
	eventually := func(want string, get func() string) {
		t.Helper()
		var got string
		if wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			got = get()
			return strings.Contains(got, want), nil
		}) != nil {
			t.Errorf("want %q, got %q", want, got)
		}
	}

	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("backend.default.svc", nil, nil)
	must(t, err)
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	must(t, err)
	must(t, create("/api/v1/namespaces/default/services", `{metadata: {name: backend}, spec: {ports: [{port: 9443}]}}`))
	cp.Serve(t, "default", "backend", func() (*tls.Certificate, error) { return &pair, nil },
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var review struct{ Request struct{ UID string } }
			_ = json.NewDecoder(r.Body).Decode(&review)
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
				"response": {"uid": %q, "status": {"message": "from the backend"}}}`, review.Request.UID)
		}))
	target := `service: {namespace: default, name: backend, port: 9443}, caBundle: ` + base64.StdEncoding.EncodeToString(certPEM)

	must(t, create("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", `{metadata: {name: backend}, webhooks: [{
		name: backend.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {`+target+`},
		rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [limitranges]}]}]}`))
	eventually("from the backend", func() string {
		return fmt.Sprint(create("/api/v1/namespaces/default/limitranges", `{metadata: {generateName: a}}`))
	})

	must(t, create("/apis/apiregistration.k8s.io/v1/apiservices", `{metadata: {name: v1.backend.example.com},
		spec: {group: backend.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, `+target+`}}`))
	eventually("from the backend", func() string {
		body, _ := client.Get().AbsPath("/apis/backend.example.com/v1/things").DoRaw(t.Context())
		return string(body)
	})
}
