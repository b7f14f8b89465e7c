package inventory

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

func TestMain(m *testing.M) { controlplane.MainWith(m, controlplane.Options{NoControllers: true}) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T) (*cluster.Cluster, *kube.Client) {
	t.Helper()
	cfg := controlplane.Shared(t).Config
	namespace := strings.ToLower(t.Name())
	c, err := cluster.Connect(cfg, namespace)
	must(t, err)
	return c, kube.New(t, cfg, namespace)
}

func load(t *testing.T, c *cluster.Cluster) *Inventory {
	t.Helper()
	inv, err := Load(t.Context(), c, "app")
	must(t, err)
	return inv
}

func TestShards(t *testing.T) {
	c, client := connect(t)
	inv := New("app")
	for i := range 30000 {
		inv.Set(&Entry{ID: object.NewID(object.ConfigMap, "ns", fmt.Sprint(i)), UID: types.UID(rand.Text()), Digest: rand.Text(), Owned: rand.Text()})
	}
	for range 2 {
		must(t, inv.Save(t.Context(), c))
		if n := len(client.List("ConfigMap")); n != 3 || !reflect.DeepEqual(load(t, c).Entries(nil), inv.Entries(nil)) {
			t.Fatalf("%d ConfigMaps, want 3 that read back whole", n)
		}
		inv.Delete(inv.Entries(nil)[0].ID)
	}

	client.Delete("ConfigMap/" + strings.Fields(inv.stored.head.Data[shardsKey])[0])
	if damaged := load(t, c); damaged.Damaged == nil || damaged.Len() != 0 {
		t.Errorf("without a shard: %d entries, and %v", damaged.Len(), damaged.Damaged)
	}
	must(t, Remove(t.Context(), c, "app"))
	if left := client.List("ConfigMap"); len(left) > 0 {
		t.Errorf("%d ConfigMaps are left", len(left))
	}
}

func TestAnotherWriterIsNotOverwritten(t *testing.T) {
	c, client := connect(t)
	ours := New("app")
	must(t, ours.Save(t.Context(), c))
	client.Patch("someone", "ConfigMap/"+prefix+"app", "{metadata: {annotations: {note: harmless}}}")
	ours.Repository = "ours"
	must(t, ours.Save(t.Context(), c))

	theirs := load(t, c)
	theirs.Repository = "theirs"
	ours.Repository = "ours again"
	must(t, theirs.Save(t.Context(), c))
	if err := ours.Save(t.Context(), c); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v, want ErrChanged", err)
	}
}

// What format 1 stored must open whole for good: the files may never change.
func TestFormat1(t *testing.T) {
	c, client := connect(t)
	summary, err := os.ReadFile("testdata/format1-summary.json")
	must(t, err)
	entries, err := os.ReadFile("testdata/format1-entries.json")
	must(t, err)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(entries)
	must(t, errors.Join(err, w.Close()))
	client.CreateNamespace(c.StateNamespace)
	client.Apply("test", fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: evenkeel-inventory-app, annotations: {evenkeel.dev/format: "1"}},
  data: {summary.json: %q}, binaryData: {entries.json.gz: %s}}`, summary, base64.StdEncoding.EncodeToString(packed.Bytes())))

	inv := load(t, c)
	if inv.Repository != "git.example.com/shop" || inv.Status.State != Waiting || *inv.Status.Completed != "abc" || inv.Ready[0].Condition != "Deployed" {
		t.Errorf("summary: %+v", inv)
	}
	e, _ := inv.Get(object.NewID(object.Job, "shop", "setup"))
	addedSince := []string{"InForce", "Atomic", "Keep", "Scaled", "Dropped", "Replacement", "LaterFailure", "Copies", "Sources", "Units", "OnlyPrunesLeft"} // Optional fields, which the files cannot have.
	for _, record := range []reflect.Value{reflect.ValueOf(e), reflect.ValueOf(e.Fights[0]), reflect.ValueOf(inv.Status)} {
		for field, value := range record.Fields() {
			if value.IsZero() != slices.Contains(addedSince, field.Name) {
				t.Errorf("%s was not read", field.Name)
			}
		}
	}
	// A digest that changed would make every Job look new, and run again.
	if got := Key(nil).Digest(object.Map{"b": int64(1), "a": "<x>"}); got != "RMr5TlvYoAWepyDCULwq" {
		t.Errorf("digest %s", got)
	}
}
