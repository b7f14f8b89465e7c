package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/evenkeel-dev/evenkeel/internal/state/history"
	"github.com/evenkeel-dev/evenkeel/internal/state/notices"
	"github.com/evenkeel-dev/evenkeel/test/gitserver"
)

const pushSecret = "HUSH-push-secret"

// Commit commits files as Ada, with a message.
func (e *env) Commit(message string, changes files) string {
	e.T.Helper()
	e.Repo.Write(changes)
	e.Repo.Git("add", "--all")
	e.Repo.Git("commit", "--allow-empty", "--author=Ada <ada@example.com>", "--message", message)
	return e.Repo.Git("rev-parse", "HEAD")
}

// History returns a bundle's entries, the newest first.
func (e *env) History(bundle string) []history.Entry {
	e.T.Helper()
	var out history.History
	e.Evenkeel("history", bundle, "-o", "json").Exit(0).JSON(&out)
	return out.Entries
}

// AwaitHistory waits for the bundle's entries, each given as its cause, subject and outcome, the oldest first.
func (e *env) AwaitHistory(want ...string) {
	e.T.Helper()
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			e.T.Logf("the history is %q", got)
		}
	}()
	e.Eventually(fmt.Sprintf("the history is %q", want), func() bool {
		got = nil
		for _, entry := range slices.Backward(e.History("app")) {
			got = append(got, fmt.Sprintf("%s %s: %s", entry.Cause, entry.Subject, entry.Outcome()))
		}
		return slices.Equal(got, want)
	})
}

// AwaitStatus waits until status prints a phrase and ends with a code.
func (e *env) AwaitStatus(code int, phrase string) {
	e.T.Helper()
	e.Eventually("status prints "+phrase, func() bool {
		status := e.Evenkeel("status")
		return status.Code() == code && hasPhrase(status.Stdout(), e.Expand(phrase))
	})
}

// postPush posts to a loop as GitHub would, and returns the status.
func postPush(address, secret string) int {
	const body = `{"ref":"refs/heads/main"}`
	mac := hmac.New(sha256.New, []byte(secret))
	_, _ = io.WriteString(mac, body)
	req, _ := http.NewRequest(http.MethodPost, "http://"+address+"/push", strings.NewReader(body))
	req.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	_ = resp.Body.Close()
	return resp.StatusCode
}

// receiver stands for a chat server's incoming webhook.
type receiver struct {
	e *env
	// Flag names it to evenkeel.
	Flag string
	// code is what it answers, and hangs has it answer never.
	code  atomic.Int32
	hangs atomic.Bool

	mu  sync.Mutex
	got []notices.Notice
}

func newReceiver(e *env) *receiver {
	r := &receiver{e: e}
	r.code.Store(http.StatusOK)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		var n notices.Notice
		if code := int(r.code.Load()); code != http.StatusOK || json.Unmarshal(body, &n) != nil || req.Header.Get("Content-Type") != "application/json" {
			w.WriteHeader(max(code, http.StatusBadRequest))
			return
		}
		r.mu.Lock()
		r.got = append(r.got, n)
		r.mu.Unlock()
		if r.hangs.Load() {
			<-req.Context().Done()
		}
	}))
	e.T.Cleanup(server.Close)
	r.Flag = "--notify-url-file=" + gitserver.File(e.T, "\ufeff"+server.URL+"/hooks/HUSH-token\r\n")
	return r
}

func (r *receiver) all() []notices.Notice {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.got)
}

// Await waits for so many notices in all, checks their events, and returns the text of the last.
func (r *receiver) Await(want ...notices.Event) string {
	r.e.T.Helper()
	r.e.Eventually(fmt.Sprint("the receiver has ", want), func() bool { return len(r.all()) >= len(want) })
	var got []notices.Event
	last := ""
	for _, n := range r.all() {
		got = append(got, n.Event)
		last = n.Text
	}
	if !slices.Equal(got, want) {
		r.e.T.Fatalf("the receiver has %v, want %v: %v", got, want, r.all())
	}
	return last
}

func (e *env) WantPhrases(text string, phrases ...string) {
	e.T.Helper()
	for _, phrase := range phrases {
		if !hasPhrase(text, e.Expand(phrase)) {
			e.T.Fatalf("%q is not in:\n%s", phrase, text)
		}
	}
}
