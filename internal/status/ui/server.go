// Package ui serves a read-only page of how the bundles stand.
//
// It has no login, and reads with its user's rights. So it listens on loopback alone, and
// answers no request for another Host: a web site could otherwise point its name at this machine.
package ui

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/history"
	"github.com/evenkeel-dev/evenkeel/internal/status"
)

//go:embed templates static
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/*.html"))
})

const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// historyTimeout keeps a cluster that has just gone from holding up a page.
const historyTimeout = 3 * time.Second

type server struct {
	// place names the cluster and the state namespace.
	place    place
	snapshot func() *status.Snapshot
	history  func(ctx context.Context, bundle string) (history.History, error)
}

// Serve calls listening with the page's URL, and serves until ctx ends.
func Serve(ctx context.Context, c *cluster.Cluster, address string, listening func(url string)) error {
	if host, _, err := net.SplitHostPort(address); err != nil || !isLoopback(host) {
		return problem.Hint(fmt.Errorf("--listen %s is no loopback address and port, and the page has no login", address),
			"give one such as 127.0.0.1:9751; to see it from elsewhere, forward the port with ssh")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return problem.Hint(fmt.Errorf("serving the page: %w", err), "give --listen a free address; 127.0.0.1:0 finds one")
	}
	s := &server{
		place:    place{Cluster: hostOf(c.Config.Host), Namespace: c.StateNamespace},
		snapshot: status.Follow(ctx, c).Snapshot,
		history: func(ctx context.Context, bundle string) (history.History, error) {
			return history.Stored.Read(ctx, c, bundle)
		},
	}
	web := &http.Server{Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	listening("http://" + listener.Addr().String() + "/")
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// hostOf leaves out whatever credentials a server's URL has.
func hostOf(server string) string {
	if u, err := url.Parse(server); err == nil && u.Host != "" {
		return u.Host
	}
	return server[strings.LastIndex(server, "@")+1:]
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func (s *server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.overview)
	mux.HandleFunc("GET /bundles/{name}", s.bundle)
	mux.HandleFunc("GET /certificates", s.certificates)
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "this page answers only to localhost or a loopback address", http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// write sends a page, or only that it is still the one that the browser has.
func write(w http.ResponseWriter, r *http.Request, code int, name string, page any) {
	var body bytes.Buffer
	if err := templates().ExecuteTemplate(&body, name, page); err != nil {
		http.Error(w, "the page cannot be made: "+clean(err.Error()), http.StatusInternalServerError)
		return
	}
	tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(body.Bytes()))
	w.Header().Set("ETag", tag)
	if r.Header.Get("If-None-Match") == tag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = body.WriteTo(w) // The browser has gone.
}
