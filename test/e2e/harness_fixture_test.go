package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"

	admissionv1 "k8s.io/api/admission/v1"
)

const (
	widgetCRD  = "CustomResourceDefinition/widgets.$GROUP"
	webhookRef = "ValidatingWebhookConfiguration/$NS"
	// imagePath is the image of a deploymentYAML or a jobYAML.
	imagePath = ".spec.template.spec.containers[?(@.name=='main')].image"
)

// crdYAML returns a CRD for Widget in $GROUP whose status has conditions, or no status.
func crdYAML(conditions bool) string {
	text := `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.$GROUP
spec:
  group: $GROUP
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
`
	if conditions {
		text += `          status:
            type: object
            properties:
              observedGeneration: {type: integer}
              conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`
	}
	return text
}

func widgetYAML(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: $GROUP/v1\nkind: Widget\nmetadata:\n  name: %s\nspec: %s\n", name, spec)
}

func widgetRef(name string) string { return "Widget.$GROUP/" + name }

func serviceYAML(name, port string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Service\nmetadata:\n  name: %[1]s\nspec:\n  selector: {app: %[1]s}\n  ports: [%[2]s]\n", name, port)
}

func jobYAML(name, image string) string {
	return fmt.Sprintf(`---
apiVersion: batch/v1
kind: Job
metadata:
  name: %s
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "%s"}]
`, name, image)
}

// withMetadata adds a line to the metadata of the first object in text.
func withMetadata(text, line string) string {
	return strings.Replace(text, "\nmetadata:\n", "\nmetadata:\n  "+line+"\n", 1)
}

func annotated(text, annotations string) string {
	return withMetadata(text, "annotations: {"+annotations+"}")
}

// admitter is a webhook behind the Service "hook", on port 9443.
type admitter struct {
	e    *env
	pair tls.Certificate
	ca   string
}

func newAdmitter(e *env) *admitter {
	e.T.Helper()
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("hook."+e.Namespace+".svc", nil, nil)
	if err != nil {
		e.T.Fatal(err)
	}
	a := &admitter{e: e, ca: base64.StdEncoding.EncodeToString(certPEM)}
	a.pair, err = tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		e.T.Fatal(err)
	}
	return a
}

// yaml returns the Service, and a fail-closed configuration for one resource in $NS.
func (a *admitter) yaml(kind, group, resource string) string {
	return serviceYAML("hook", "{port: 9443}") + fmt.Sprintf(`---
apiVersion: admissionregistration.k8s.io/v1
kind: %sWebhookConfiguration
metadata:
  name: $NS
webhooks:
- name: hook.example.com
  sideEffects: NoneOnDryRun
  admissionReviewVersions: [v1]
  clientConfig: {service: {namespace: $NS, name: hook, port: 9443}, caBundle: %s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
  rules: [{operations: [CREATE, UPDATE], apiGroups: [%q], apiVersions: [v1], resources: [%s]}]
`, kind, a.ca, group, resource)
}

// serve allows every request, with the JSON patch that mutate returns, if any.
func (a *admitter) serve(mutate func(*admissionv1.AdmissionRequest) string) {
	a.e.Await("Service/hook")
	a.e.CP.Serve(a.e.T, a.e.Namespace, "hook", func() (*tls.Certificate, error) { return &a.pair, nil },
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var review admissionv1.AdmissionReview
			if json.NewDecoder(r.Body).Decode(&review) != nil {
				return
			}
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			if patch := mutate(review.Request); patch != "" {
				patchType := admissionv1.PatchTypeJSONPatch
				review.Response.Patch = []byte(patch)
				review.Response.PatchType = &patchType
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(review)
		}))
}

// WroteInOrder checks that the first writes to each resource/name came in this order.
func (c *command) WroteInOrder(refs ...string) *command {
	c.e.T.Helper()
	var got []string
	for _, w := range c.Writes() {
		if ref := strings.ReplaceAll(w.Resource+"/"+w.Name, c.e.Namespace, "$NS"); slices.Contains(refs, ref) && !slices.Contains(got, ref) {
			got = append(got, ref)
		}
	}
	if !slices.Equal(got, refs) {
		c.e.T.Fatalf("%s wrote %v, want %v", c, got, refs)
	}
	return c
}

// WantGone checks that no object has any of the references.
func (e *env) WantGone(refs ...string) {
	e.T.Helper()
	for _, ref := range refs {
		if e.Exists(ref) {
			e.T.Fatalf("%s exists", e.Expand(ref))
		}
	}
}
