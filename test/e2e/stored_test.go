package e2e

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

// storedCases are the states that a release leaves behind. record brings one
// about with that release's binary, and check carries on from it with today's.
// The name is the fixture's, and also its namespace.
var storedCases = []struct {
	name   string
	record func(*env)
	check  func(e *env, age time.Duration)
}{
	{"inventory", storedRecordInventory, storedCheckInventory},
	{"chart", storedRecordChart, storedCheckChart},
	{"hooks", storedRecordHooks("plain"), storedCheckHooks("all.yaml")},
	{"charthooks", storedRecordHooks("chart"), storedCheckHooks("templates/all.yaml")},
	{"trusting", storedRecordTrusting, storedCheckTrusting},
	{"overlapping", storedRecordOverlapping, storedCheckOverlapping},
	{"backup", storedRecordBackup, storedCheckBackup},
	{"migrating", storedRecordMigrating, storedCheckMigrating},
}

// What a release has stored must open for good. With RECORD_STORED_STATE set to
// the path of a released binary, this adds that release's fixtures instead.
func TestStoredStateOfReleases(t *testing.T) {
	t.Parallel()
	controlplane.SkipIfShort(t)
	if released := os.Getenv("RECORD_STORED_STATE"); released != "" {
		t.Run("record", func(t *testing.T) { storedRecord(t, released) })
		return
	}
	inventories, _ := filepath.Glob("testdata/stored/*/inventory.txtar")
	if len(inventories) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, inventory := range inventories {
		dir := filepath.Dir(inventory)
		t.Run(filepath.Base(dir), func(t *testing.T) { storedCheck(t, dir) })
	}
}

func storedRecord(t *testing.T, released string) {
	root := newPrivateEnv(t, controlplane.Options{})
	root.Binary = released
	version := strings.Fields(root.Evenkeel("version").Exit(0).Stdout())[1]
	dir := filepath.Join("testdata", "stored", version)
	root.must(os.Mkdir(dir, 0o755)) // A release's fixtures are never written again.
	for _, c := range storedCases {
		t.Run(c.name, func(t *testing.T) {
			e := storedEnv(t, root, c.name)
			e.Binary = released
			c.record(e)
			storedSave(e, filepath.Join(dir, c.name+".txtar"))
		})
	}
}

func storedCheck(t *testing.T, dir string) {
	root := newPrivateEnv(t, controlplane.Options{})
	for _, c := range storedCases {
		t.Run(c.name, func(t *testing.T) {
			e := storedEnv(t, root, c.name)
			recorded := storedRestore(e, filepath.Join(dir, c.name+".txtar"))
			c.check(e, time.Since(recorded))
		})
	}
}

// A Job that is there and one that is gone, a contested field, a Secret, and an object to prune.
func storedRecordInventory(e *env) {
	e.Repo.Commit(files{
		"jobs.yaml": jobYAML("present", "job:1") + jobYAML("removed", "job:1"), "web.yaml": deploymentYAML("web", "web:1"),
		"contested.yaml": configMapYAML("contested", "ours"), "old.yaml": configMapYAML("old", "1"),
		"secret.yaml": helmObject("Secret", "token", "token: throwaway"),
	})
	e.Sync().Exit(0)
	e.Delete("Job/removed")
	for range 3 {
		e.Patch("rival", "ConfigMap/contested", `{data: {value: theirs}}`)
		e.Sync().Exit(0)
	}
	e.WantField("ConfigMap/contested", ".data.value", "theirs")
}

func storedCheckInventory(e *env, age time.Duration) {
	const contest = "ConfigMap/contested: data.value is contested: rival keeps changing it"
	storedShiftTimes(e, age)
	e.Evenkeel("status").Exit(0).Prints("app", "synced", "git.example.com/shop", contest)
	e.Diff().Exit(0)

	shards := storedShard(e)
	e.Repo.Remove("old.yaml")
	e.Sync().Exit(0).Says("ConfigMap/old pruned", contest).Omits("damaged").Wrote(1)
	e.WantGone(append(shards, "ConfigMap/old", "Job/removed")...)
	e.WantField("ConfigMap/contested", ".data.value", "theirs")
	e.Sync("--verify").Exit(0).Wrote(0)
}

// A chart at its second revision, with a password, a certificate and a hook.
func storedRecordChart(e *env) {
	helmChart(e, "note: first", files{
		"secret.yaml": `{{ $ca := genCA "ca" 36500 }}{{ $cert := genSignedCert "db" nil (list "db") 36500 $ca }}` + "\n" +
			helmObject("Secret", "db", "password: "+helmRandom,
				"ca: {{ $ca.Cert | quote }}", "cert: {{ $cert.Cert | quote }}", "key: {{ $cert.Key | quote }}"),
		"note.yaml": helmObject("ConfigMap", "note", "note: {{ .Values.note }}", "revision: {{ .Release.Revision | quote }}"),
		"hooks.yaml": helmJob("installed", "post-install", "hook-succeeded", 0) +
			helmJob("before", "pre-install,pre-upgrade", "", 0) + helmJob("after", "post-upgrade", "hook-succeeded", 0),
	})
	e.Sync().Exit(0)
	e.Repo.Edit("values.yaml", "first", "second")
	e.Sync().Exit(0)
	e.WantField("ConfigMap/note", ".data.revision", "2")
}

func storedCheckChart(e *env, _ time.Duration) {
	generated := e.Field("Secret/db", ".data")
	e.Diff().Exit(0)
	e.Sync().Exit(0).Wrote(0)

	e.Repo.Edit("values.yaml", "second", "third")
	helmStory(e.Sync().Exit(0), "-before before note after -after")
	e.WantField("ConfigMap/note", ".data.revision", "3")

	// Now only the stored values can supply the password and the keys.
	e.Delete("Secret/db")
	e.Sync().Exit(0)
	e.WantField("Secret/db", ".data", generated)
}

// storedLongLives keeps a fixture's certificates from falling due for decades.
var storedLongLives = []string{"--cert-validity=876000h", "--ca-validity=1752000h"}

const storedCA = "Secret/hook-tls-evenkeel-ca"

// A rotation in which both CAs are trusted, and the certificate is still the old one's.
func storedRecordTrusting(e *env) {
	operator := certsOperator()
	operator["service.yaml"] += "  clusterIP: None\n" // Each control plane has other addresses.
	e.Repo.Commit(operator)
	e.Sync(storedLongLives...).Exit(0)
	e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
	e.Sync(storedLongLives...).Exit(0)
	certsWant(e, 2, 1)
}

func storedCheckTrusting(e *env, _ time.Duration) {
	trusted := certsCABundle(e)
	newCA := storedBytes(e, storedCA, `.data.ca\.crt`)
	storedWantRotation(e, "trusting")
	storedWantSigner(e, storedBytes(e, storedCA, `.data.previous\.crt`))

	e.Sync().Exit(0).Says("switched to the new CA")
	storedWantRotation(e, "overlapping")
	storedWantSigner(e, newCA)
	e.WantField(webhookRef, ".webhooks[0].clientConfig.caBundle", trusted)
	certsWant(e, 2, 2)
}

// A rotation in which the certificate is the new CA's, and the old one is still trusted.
func storedRecordOverlapping(e *env) {
	storedRecordTrusting(e)
	leaf := certsLeaf(e)
	e.Eventually("the minute before the switch is over", func() bool {
		e.Sync(storedLongLives...).Exit(0)
		return certsLeaf(e) != leaf
	})
	certsWant(e, 2, 2)
}

func storedCheckOverlapping(e *env, age time.Duration) {
	leaf := certsLeaf(e)
	newCA := storedBytes(e, storedCA, `.data.ca\.crt`)
	storedWantRotation(e, "overlapping")
	e.Sync(fmt.Sprint("--ca-overlap=", age+time.Hour)).Exit(0).Wrote(0)

	e.Sync("--ca-overlap=1ms").Exit(0).Says("old CA dropped")
	storedWantRotation(e, "stable")
	if !bytes.Equal(storedBytes(e, webhookRef, ".webhooks[0].clientConfig.caBundle"), newCA) {
		e.T.Error("the webhook does not trust just the CA that the release made")
	}
	e.WantField("Secret/hook-tls", `.data.tls\.crt`, leaf)
	certsWant(e, 1, 1) // The restored Deployment has not rolled.
}

func storedWantRotation(e *env, state string) {
	e.T.Helper()
	e.Evenkeel("certs", "list", "-n", "$NS", "-o", "json").Exit(0).Prints(`"secret": "hook-tls"`, `"rotation": "`+state+`"`)
	if state != "stable" {
		e.Evenkeel("status").Prints("$NS/hook-tls", "rotation: "+state)
	}
}

// storedWantSigner checks that a CA has signed the serving certificate.
func storedWantSigner(e *env, ca []byte) {
	e.T.Helper()
	roots, err := cert.NewPoolFromBytes(ca)
	e.must(err)
	chain, err := cert.ParseCertsPEM(storedBytes(e, "Secret/hook-tls", `.data.tls\.crt`))
	e.must(err)
	_, err = chain[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: e.Expand("hook.$NS.svc")})
	e.must(err)
}

// storedFirstCRD installs Widgets at v1alpha1, and makes two.
func storedFirstCRD(e *env) {
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1alpha1* size colour")})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l, colour: crimson")+widgets.Object("v1alpha1", "blue", "size: s, colour: navy"))
}

// A finished migration that was allowed to lose a field.
func storedRecordBackup(e *env) {
	storedFirstCRD(e)
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size")})
	e.Sync("--allow-data-loss=widgets.$GROUP").Exit(0)
}

func storedCheckBackup(e *env, _ time.Duration) {
	migrateWantFinished(e)
	saved := map[string]string{}
	for _, u := range e.Parse(e.Evenkeel("migrate", "widgets.$GROUP", "--show-backup").Exit(0).Stdout()) {
		saved[u.GetName()] = u.GroupVersionKind().Version + " " + object.StringAt(u.Object, "spec", "colour")
	}
	if got, want := fmt.Sprint(saved), "map[blue:v1alpha1 navy red:v1alpha1 crimson]"; got != want {
		e.T.Errorf("the backup holds %s, want %s", got, want)
	}
}

// A migration that was killed after the new CRD went in, before it cleared its record.
func storedRecordMigrating(e *env) {
	storedFirstCRD(e)
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size colour")})
	reached := make(chan struct{})
	announce := sync.OnceFunc(func() { close(reached) })
	e.viaProxy(func(r *http.Request) proxy.Fault {
		if r.Method != http.MethodDelete || !strings.Contains(r.URL.Path, "evenkeel-migration-") {
			return proxy.None
		}
		announce()
		<-r.Context().Done()
		return proxy.LostRequest
	})
	victim := e.Start(e.Args("sync", "--lease-duration=2s")...)
	select {
	case <-reached:
	case <-victim.process.Done():
	}
	victim.Kill()
	e.Get("ConfigMap/$STATE/evenkeel-migration-widgets.$GROUP")
	e.WantField(widgetCRD, ".spec.versions[*].name", "v1")
}

func storedCheckMigrating(e *env, _ time.Duration) {
	// A lagging API server has stored a Widget at the dropped version. Only the
	// record still has that version's definition, without which it cannot be read.
	late := e.Parse(widgets.Object("v1alpha1", "late", "colour: green"))[0]
	late.SetUID("00000000-0000-0000-0000-000000000001")
	data, err := late.MarshalJSON()
	e.must(err)
	e.CP.EtcdPut(e.T, e.Expand("/registry/$GROUP/widgets/$NS/late"), data)

	e.Sync().Exit(0)
	migrateWantStored(e, "late", "v1", "colour: green")
	migrateWantStored(e, "red", "v1", "size: l, colour: crimson")
	migrateWantFinished(e)
}
