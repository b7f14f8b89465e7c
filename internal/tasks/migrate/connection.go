package migrate

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// width is how many objects are written at once.
const width = 16

// patience is how long a lagging server is polled before the wait is reported.
var patience = 5 * time.Second

var errReconnected = errors.New("the connection to the API server was lost")

// lane is a connection of its own, for one request at a time. Behind a load
// balancer, what discovery shows is true only of the server at the end of the
// same connection, so a lane connects only to read discovery, and sends nothing
// else until that shows the CRD it expects.
type lane struct {
	*cluster.Cluster
	expect  expectation
	checked bool

	mu   sync.Mutex
	conn net.Conn
}

// expectation is what a server shows once it has caught up with a CRD.
type expectation struct {
	*definition
	gone []string // versions that it no longer serves
}

type mayDial struct{}

func newLane(c *cluster.Cluster, expect expectation) (*lane, error) {
	l := &lane{expect: expect}
	cfg := rest.CopyConfig(c.Config)
	// Each request at a deprecated version would otherwise log a line.
	cfg.WarningHandler, cfg.WarningHandlerWithContext = rest.NoWarnings{}, nil
	dial := cfg.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if ctx.Value(mayDial{}) == nil {
			return nil, errReconnected
		}
		conn, err := dial(ctx, network, address)
		l.hold(conn)
		return conn, err
	}
	var err error
	l.Cluster, err = cluster.Connect(cfg, c.StateNamespace)
	return l, err
}

// hold makes conn the lane's only connection.
func (l *lane) hold(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		_ = l.conn.Close() // Nothing is waiting on it.
	}
	l.conn = conn
}

// do sends a request to a server that has caught up. It sends it again over a
// new connection if the old one is lost, so the request must be safe to repeat.
func (l *lane) do(ctx context.Context, request func() error) error {
	for tries := 1; ; tries++ {
		if err := l.check(ctx); err != nil {
			return err
		}
		err := request()
		if !errors.Is(err, errReconnected) && !cluster.Unreachable(err) {
			return err
		}
		if l.checked = false; tries == 3 || ctx.Err() != nil {
			return problem.Waitf("waits for a lasting connection to the API server: %w", err)
		}
	}
}

func (l *lane) check(ctx context.Context) error {
	if l.checked {
		return nil
	}
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := l.discover(ctx)
		if l.checked = err == nil; !problem.Waiting(err) || time.Now().After(deadline) || sleep(ctx, pause) != nil {
			return err
		}
	}
}

func (l *lane) discover(ctx context.Context) error {
	d := l.expect
	hash := ""
	if d.serves(d.storage()) {
		hash = storageVersionHash(d.Spec.Group, d.storage(), d.Spec.Names.Kind)
	}
	// Only the first request may connect, so that one server gives every answer.
	asking := context.WithValue(ctx, mayDial{}, true)
	for _, version := range append(d.names(), d.gone...) {
		if d.has(version) && !d.serves(version) {
			continue
		}
		var list metav1.APIResourceList
		err := l.Discovery.RESTClient().Get().AbsPath("/apis", d.Spec.Group, version).Do(asking).Into(&list)
		asking = ctx
		at := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == d.Spec.Names.Plural })
		switch {
		case errors.Is(err, errReconnected):
			return problem.Waitf("waits for a lasting connection to the API server: %w", err)
		case err != nil && !apierrors.IsNotFound(err):
			return err
		case at >= 0 && !d.has(version):
			return problem.Waitf("waits for an API server that lags behind to stop serving %s", version)
		case at < 0 && d.has(version):
			return problem.Waitf("waits for an API server that lags behind to serve %s", version)
		case at >= 0 && hash != "" && list.APIResources[at].StorageVersionHash != hash:
			return problem.Waitf("waits for an API server that lags behind to store objects as %s", d.storage())
		}
	}
	return nil
}

// storageVersionHash is the server's formula. Importing it would link most of
// an API server.
func storageVersionHash(group, version, kind string) string {
	sum := sha256.Sum256([]byte(group + "/" + version + "/" + kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
}

// lanes are several connections. A load balancer spreads them over its servers,
// so one that lags is likely to be seen and waited for.
type lanes []*lane

func openLanes(ctx context.Context, c *cluster.Cluster, n int, expect expectation) (lanes, error) {
	all := make(lanes, n)
	for i := range all {
		var err error
		if all[i], err = newLane(c, expect); err != nil {
			return nil, err
		}
	}
	var checks errgroup.Group
	for _, l := range all {
		checks.Go(func() error { return l.check(ctx) })
	}
	if err := checks.Wait(); err != nil {
		all.close()
		return nil, err
	}
	return all, nil
}

func (all lanes) close() {
	for _, l := range all {
		l.hold(nil)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
