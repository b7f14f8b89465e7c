package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// decodedAtOnce is how much JSON the writers of a pass may hold decoded, together.
const decodedAtOnce = 2 << 20

// errNotKept is the failure of a move that the server answered with 200.
var errNotKept = errors.New("the moved value was not stored: a mutating webhook may have removed it")

// mover writes a route's moves to objects.
type mover struct {
	*route
	// version is that of the writes.
	version string
	memory  *semaphore.Weighted
	// save, if set, is given an object before it is changed, and the versions that show its values.
	save func(context.Context, views, []string) error
}

func newMover(r *route, version string) *mover {
	return &mover{route: r, version: version, memory: semaphore.NewWeighted(decodedAtOnce)}
}

// move carries the values of one object, unless they are in place. It reports
// whether it wrote, and then updates o. tidy is applied to the managedFields.
func (m *mover) move(ctx context.Context, conn *connection, o *metav1.PartialObjectMetadata, options metav1.PatchOptions, tidy tidier) (bool, error) {
	raw, size, err := m.read(ctx, conn, o)
	if err != nil {
		return false, err
	}
	weight := min(size, decodedAtOnce)
	if err := m.memory.Acquire(ctx, weight); err != nil {
		return false, err
	}
	defer m.memory.Release(weight)
	v, err := decodeViews(raw)
	if err != nil {
		return false, err
	}
	if !v.haveRevision(o.ResourceVersion) {
		return false, apierrors.NewConflict(m.live.resource(m.version).GroupResource(), o.Name, errTorn)
	}
	entries, err := tidy(o.ManagedFields)
	if err != nil {
		return false, err
	}
	if entries == nil {
		entries = o.ManagedFields
	}
	owners := fields.NewTransfer(entries)
	c := m.carry(ctx, v, owners)
	if c == nil || !c.pending {
		return false, nil
	}
	if faults := c.faults(ctx, m.route); len(faults) > 0 {
		return false, fmt.Errorf("%w %s", errCannotMove, faults[0])
	}
	if m.save != nil {
		if err := m.save(ctx, v, m.showing(v, c)); err != nil {
			return false, err
		}
	}
	return true, m.write(ctx, conn, o, c, owners, options)
}

// A tidier returns what managedFields must become, or nil if they can stay.
type tidier func([]metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error)

// read returns an object's JSON at each version that may show a value, and its size.
func (m *mover) read(ctx context.Context, conn *connection, o *metav1.PartialObjectMetadata) (raw map[string][]byte, size int64, _ error) {
	raw = map[string][]byte{}
	for _, version := range append([]string{m.version}, m.sources...) {
		if raw[version] != nil || !m.live.serves(version) {
			continue
		}
		err := conn.do(ctx, func() (err error) {
			result := conn.Core.RESTClient().Get().AbsPath("/apis", m.live.Spec.Group, version).NamespaceIfScoped(o.Namespace, o.Namespace != "").
				Resource(m.live.Spec.Names.Plural).Name(o.Name).SetHeader("Accept", wholeObjects).Do(ctx)
			raw[version], _ = result.Raw() // Error has the same error, with the server's details.
			return result.Error()
		})
		if err != nil {
			return nil, 0, err
		}
		size += int64(len(raw[version]))
	}
	return raw, size, nil
}

func (m *mover) write(ctx context.Context, conn *connection, o *metav1.PartialObjectMetadata, c *carried, owners *fields.Transfer, options metav1.PatchOptions) error {
	changes := []change{set("/metadata/resourceVersion", o.ResourceVersion)}
	entries := owners.Entries()
	if len(entries) > 0 {
		changes = append(changes, set("/metadata/managedFields", entries))
	}
	written := map[string]bool{}
	for _, a := range c.arrivals {
		if root := a.path.Root(); !written[root] {
			written[root] = true
			changes = append(changes, set("/"+strings.NewReplacer("~", "~0", "/", "~1").Replace(root), c.content[root]))
		}
	}
	body, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	return conn.do(ctx, func() error {
		u, err := conn.Dynamic.Resource(m.live.resource(m.version)).Namespace(o.Namespace).Patch(ctx, o.Name, types.JSONPatchType, body, options)
		if err != nil {
			return err
		}
		o.ResourceVersion = u.GetResourceVersion()
		o.ManagedFields = u.GetManagedFields()
		if len(o.ManagedFields) == 0 {
			o.ManagedFields = entries // The server could not follow them, and wiped them.
		}
		expected := runtime.DeepCopyJSON(c.content)
		m.next.schemas[m.version].Prune(expected)
		// Until storage has moved, a dry run's answer has been to the old version and back.
		roundTrip := m.convertsByWebhook(m.live.storage(), m.version)
		if !roundTrip && slices.ContainsFunc(c.arrivals, func(a arrival) bool {
			return len(gaps(object.Map{"": a.path.Value(expected)}, object.Map{"": a.path.Value(u.Object)}, nil, false)) > 0
		}) {
			return errNotKept
		}
		return nil
	})
}
