package loop

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/loop/metrics"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// serve answers probes and scrapes until shutDown is called.
//
// The probes say only that this process is up. A sick bundle, a git outage or an
// API server that is away are for metrics to tell: failing a probe over them
// would take down the pod that a sidecar shares, and mend nothing.
func serve(address string, m *metrics.Metrics) (shutDown func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, problem.Hint(fmt.Errorf("serving probes and metrics: %w", err), "give --listen a free address, such as :9750")
	}
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", ok)
	mux.Handle("GET /metrics", m.Handler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends only through Close.
	return func() { _ = server.Close() }, nil
}
