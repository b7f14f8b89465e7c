package e2e

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// faultsVolatile matches what differs between two undisturbed stories.
var faultsVolatile = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`), "<time>"},
	{regexp.MustCompile(`127\.\d+\.\d+\.\d+`), "<address>"},
	{regexp.MustCompile(`\b[0-9a-f]{40}\b`), "<commit>"},
	// It counts replacements, to notice a fight. A kill can make it miss one.
	{regexp.MustCompile(` *evenkeel.dev/replaced-at: .*\n|"f:evenkeel.dev/replaced-at":{},`), ""},
	// So does this, for every task. One that has come to a contest has an "until", and still shows.
	{regexp.MustCompile(`,\s*"taskFights": \[(\s*(\{|\},?|"(group|kind|namespace|name|path|value)": .*))+\s*\]`), ""},
	{regexp.MustCompile(`evenkeel-repo-\d+`), "<repository>"},
	{regexp.MustCompile(`(evenkeel-backup-\S+-)\w+`), "$1<digest>"},
	{regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`), "<stray UID>"},
	{regexp.MustCompile(`(?m)^(\s*(?:evenkeel.dev/(?:first-serial|digest|crd|hook-run)|certs.evenkeel.dev/hook-tls):) .*`), "$1 <some>"},
	{regexp.MustCompile(`"(digest|owned|resourceVersion)":"[^"]+"`), `"$1":"<some>"`},
	// An install that was overtaken has had fewer runs of hooks. faultsJobLog counts them exactly.
	{regexp.MustCompile(`"(digest|key|runs?)": ("[^"]+"|\d+)`), `"$1": <some>`},
}

// faultsSnapshot describes all that a story has in the cluster, in words that are the same for every story.
type faultsSnapshot struct {
	// objects are the bundle's and the users', and state is the state namespace.
	objects, state string
	// lasting names those of the objects that no sync may delete and make anew.
	lasting []string
}

func (s faultsSnapshot) String() string { return s.objects + s.state }

// snapshot fails if an object has been made anew.
func (s *faultsStory) snapshot() faultsSnapshot {
	s.T.Helper()
	names := []string{s.State, "$STATE", s.Group, "$GROUP", s.Namespace, "$NS"}
	var objects, state, lasting []string
	for _, u := range s.objects() {
		ref := u.GetKind() + "/" + u.GetName()
		if u.GetKind() != "Job" && !strings.HasPrefix(u.GetName(), "evenkeel-migration-") {
			if uid, seen := s.uids[ref]; seen && uid != u.GetUID() {
				s.T.Fatalf("%s was deleted and made anew", ref)
			}
			s.uids[ref] = u.GetUID()
			lasting = append(lasting, ref)
		}
		names = append(names, string(u.GetUID()), "<UID of "+u.GetKind()+">")
		document := "# " + ref + "\n" + s.describe(u)
		if u.GetNamespace() == s.State {
			state = append(state, document)
		} else {
			objects = append(objects, document)
		}
	}
	if s.Exists("Deployment/hook") {
		objects = append(objects, fmt.Sprintf("# ReplicaSets: %d\n", s.ReplicaSets("hook")))
	}
	replacer := strings.NewReplacer(names...)
	generalise := func(documents []string) string {
		text := replacer.Replace(strings.Join(documents, ""))
		for _, v := range faultsVolatile {
			text = v.pattern.ReplaceAllString(text, v.with)
		}
		return text
	}
	return faultsSnapshot{generalise(objects), generalise(state), lasting}
}

// objects leaves out what the controllers make in their own time.
func (s *faultsStory) objects() (all []unstructured.Unstructured) {
	s.T.Helper()
	for _, ref := range []string{widgetCRD, webhookRef, "ClusterRole/$NS"} {
		if u := s.Lookup(ref); u != nil {
			all = append(all, *u)
		}
	}
	all = append(all, s.widgets()...)
	for _, kind := range []string{"ConfigMap", "Secret", "ServiceAccount", "Service", "Deployment", "Job"} {
		all = append(all, s.List(kind)...)
	}
	for _, kind := range []string{"ConfigMap", "Secret", "Lease"} {
		all = append(all, s.In(s.State).List(kind)...)
	}
	return slices.DeleteFunc(all, func(u unstructured.Unstructured) bool {
		return u.GetName() == "kube-root-ca.crt" || u.GetName() == "default"
	})
}

func (s *faultsStory) widgets() (all []unstructured.Unstructured) {
	s.T.Helper()
	s.Eventually("the Widgets can be read", func() bool {
		// Discovery lags behind a CRD, so the version comes from the CRD itself.
		version := s.Field(widgetCRD, ".spec.versions[?(@.storage==true)].name")
		if version == "" {
			return true
		}
		resource := schema.GroupVersionResource{Group: s.Group, Version: version, Resource: "widgets"}
		list, err := s.Dynamic.Resource(resource).List(s.T.Context(), metav1.ListOptions{})
		if err == nil {
			all = list.Items
		}
		return err == nil
	})
	return all
}

func (s *faultsStory) describe(u unstructured.Unstructured) string {
	s.T.Helper()
	// The history is of what happened, so an interruption is meant to show in it.
	if u.GetKind() == "Lease" || u.GetName() == "evenkeel-digest-key" || u.GetName() == "evenkeel-history-app" {
		return ""
	}
	var owners []string
	for _, entry := range u.GetManagedFields() {
		if entry.Subresource == "" {
			owners = append(owners, fmt.Sprintln(entry.Manager, entry.Operation, entry.APIVersion, entry.FieldsV1))
		}
	}
	slices.Sort(owners)
	u.SetManagedFields(nil)
	u.SetResourceVersion("")
	delete(u.Object, "status")
	text, err := yaml.Marshal(s.legibleValue(u.Object))
	if err != nil {
		s.T.Fatal(err)
	}
	return string(text) + strings.Join(owners, "")
}

func (s *faultsStory) legibleValue(value any) any {
	switch v := value.(type) {
	case string:
		return s.legible(v)
	case []any:
		for i := range v {
			v[i] = s.legibleValue(v[i])
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			v[key] = s.legibleValue(v[key])
		}
	}
	return value
}

// legible unpacks a value, or numbers the certificates in it. A needless
// one thus shows even if it is seen only between two syncs.
func (s *faultsStory) legible(value string) string {
	data := unbase64(value)
	if r, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		data, err = io.ReadAll(r)
		if err != nil {
			s.T.Fatal(err)
		}
		return strings.ReplaceAll(string(data), "},{", "},\n{")
	}
	var names string
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return "<key>"
		}
		sort := "certificate"
		if cert.IsCA {
			sort = "CA"
		}
		if !slices.Contains(s.pems[sort], string(block.Bytes)) {
			s.pems[sort] = append(s.pems[sort], string(block.Bytes))
		}
		names += fmt.Sprintf("<%s %d>\n", sort, 1+slices.Index(s.pems[sort], string(block.Bytes)))
	}
	return cmp.Or(names, value)
}

// unbase64 returns nil for what is not base64.
func unbase64(value string) []byte {
	data, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		return nil
	}
	return data
}
