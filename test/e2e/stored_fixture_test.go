package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// A fixture is a txtar archive of a repository's files under source/, and of
// objects under their keys in etcd. testdata/stored/README.md says more.
const (
	storedSource    = "source/"
	storedInventory = "ConfigMap/$STATE/evenkeel-inventory-app"
	storedEntries   = `.binaryData.entries\.json\.gz`
)

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)`)

// storedKinds maps the kinds that a fixture holds to their places in etcd. The
// controllers make ReplicaSets and pods again.
var storedKinds = []struct{ kind, prefix string }{
	{"CustomResourceDefinition", "apiextensions.k8s.io/customresourcedefinitions"},
	{"ConfigMap", "configmaps"},
	{"Secret", "secrets"},
	{"Lease", "leases"},
	{"Service", "services/specs"},
	{"Deployment", "deployments"},
	{"Job", "jobs"},
	{"ValidatingWebhookConfiguration", "validatingwebhookconfigurations"},
}

// storedEnv returns an env that is the same at each run, as a fixture needs: its
// names are fixed, and its source is a checkout of one origin, which is never contacted.
func storedEnv(t *testing.T, root *env, name string) *env {
	t.Helper()
	e := envNamed(t, root.CP, root.Kubelet, name)
	e.Repo.Git("remote", "add", "origin", "https://git.example.com/shop.git")
	e.Repo.URL = e.Repo.Dir
	return e
}

// storedSave writes the env's repository and objects to a fixture.
func storedSave(e *env, file string) {
	e.T.Helper()
	archive := &txtar.Archive{Comment: fmt.Appendf(nil, "Recorded at %s with %sIts keys and passwords are throwaway test values.\n",
		time.Now().UTC().Format(time.RFC3339), e.Evenkeel("version").Exit(0).Stdout())}
	for _, name := range strings.Fields(e.Repo.Git("ls-files")) {
		archive.Files = append(archive.Files, txtar.File{Name: storedSource + name, Data: []byte(e.Repo.Read(name))})
	}
	add := func(prefix string, u unstructured.Unstructured) {
		u.SetResourceVersion("") // It is etcd's revision, and not part of the value.
		data, err := yaml.Marshal(u.Object)
		e.must(err)
		archive.Files = append(archive.Files, txtar.File{Name: path.Join("/registry", prefix, u.GetNamespace(), u.GetName()), Data: data})
	}
	for _, k := range storedKinds {
		for _, u := range e.In("").List(k.kind) {
			ours := slices.Contains([]string{e.Namespace, e.State}, u.GetNamespace()) || u.GetName() == e.Namespace || u.GetName() == "widgets."+e.Group
			if ours && u.GetName() != "kube-root-ca.crt" {
				add(k.prefix, u)
			}
		}
	}
	// Through the API they would come at the version asked for, not the stored one.
	widgets := migrateStored(e, e.Group)
	for _, key := range slices.Sorted(maps.Keys(widgets)) {
		add(e.Group+"/widgets", unstructured.Unstructured{Object: widgets[key]})
	}
	e.must(os.WriteFile(file, txtar.Format(archive), 0o644))
}

// storedRestore commits a fixture's files and puts its objects in etcd. As after
// the restore of a backup, UIDs are kept and every resourceVersion is new.
func storedRestore(e *env, file string) (recorded time.Time) {
	e.T.Helper()
	archive, err := txtar.ParseFile(file)
	e.must(err)
	e.CreateNamespace(e.State)
	source := files{}
	for _, f := range archive.Files {
		if name, ok := strings.CutPrefix(f.Name, storedSource); ok {
			source[name] = string(f.Data)
			continue
		}
		data, err := yaml.YAMLToJSON(f.Data)
		e.must(err)
		e.CP.EtcdPut(e.T, f.Name, data)
		if strings.Contains(f.Name, "/customresourcedefinitions/") {
			e.AwaitKind(path.Base(f.Name))
		}
	}
	e.Repo.Commit(source)
	for _, d := range e.List("Deployment") {
		e.Eventually(d.GetName()+" has its ReplicaSet again", func() bool { return e.ReplicaSets(d.GetName()) == 1 })
	}
	recorded, err = time.Parse(time.RFC3339, string(timestamp.Find(archive.Comment)))
	e.must(err)
	return recorded
}

// storedShiftTimes moves the times in the inventory's entries forward, so that a
// truce has as long to run as it had when it was recorded.
func storedShiftTimes(e *env, by time.Duration) {
	e.T.Helper()
	r, err := gzip.NewReader(bytes.NewReader(storedBytes(e, storedInventory, storedEntries)))
	e.must(err)
	entries, err := io.ReadAll(r)
	e.must(err)
	entries = timestamp.ReplaceAllFunc(entries, func(text []byte) []byte {
		at, err := time.Parse(time.RFC3339Nano, string(text))
		e.must(err)
		return at.Add(by).AppendFormat(nil, time.RFC3339Nano)
	})
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(entries)
	e.must(errors.Join(err, w.Close()))
	e.Patch("test", storedInventory, fmt.Sprintf(`{binaryData: {entries.json.gz: %s}}`, base64.StdEncoding.EncodeToString(packed.Bytes())))
}

// storedShard cuts the inventory into a head and two shards, the way that format 1
// does past 700 KiB, which is too much for a fixture. It returns the shards' references.
func storedShard(e *env) (refs []string) {
	e.T.Helper()
	packed := storedBytes(e, storedInventory, storedEntries)
	parts := slices.Collect(slices.Chunk(packed, len(packed)/3+1))
	var names []string
	for _, part := range parts[1:] {
		name := fmt.Sprintf("evenkeel-inventory-app.%.8x", sha256.Sum256(part))
		e.Apply("test", fmt.Sprintf(`
apiVersion: v1
kind: ConfigMap
metadata:
  name: %s
  namespace: $STATE
  labels: {evenkeel.dev/state: inventory-shard, evenkeel.dev/inventory: app}
  annotations: {evenkeel.dev/format: "1"}
binaryData: {entries.json.gz: %q}`, name, base64.StdEncoding.EncodeToString(part)))
		names = append(names, name)
		refs = append(refs, "ConfigMap/$STATE/"+name)
	}
	e.Patch("test", storedInventory, fmt.Sprintf(`{data: {shards: %q}, binaryData: {entries.json.gz: %q}}`,
		strings.Join(names, "\n"), base64.StdEncoding.EncodeToString(parts[0])))
	return refs
}

// storedBytes returns a field that is in base64, and must not be empty.
func storedBytes(e *env, ref, field string) []byte {
	e.T.Helper()
	data, err := base64.StdEncoding.DecodeString(e.Field(ref, field))
	if err != nil || len(data) == 0 {
		e.T.Fatalf("%s has no %s: %v", e.Expand(ref), field, err)
	}
	return data
}
