package controlplane

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	auditLogFile    = "audit.log"
	auditPolicyFile = "audit.yaml"
)

// The policy keeps the RequestReceived stage, which is written before a request
// is handled: once a client has its reply, the request is in the log.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- level: None
  users: ["system:apiserver", "` + controllersUser + `"]
- level: Metadata
`

// Mark is a point in the audit log. The zero Mark is its start.
type Mark int64

// Request is one request to an API server.
type Request struct {
	// User is who authenticated, and As whom they impersonated, if anyone.
	User, As string
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	URI  string
	// These are empty for discovery and other requests that name no resource.
	Group, Version, Resource, Subresource, Namespace, Name string
	DryRun                                                 bool
	// Code is the reply's HTTP status, or 0 if there has been none.
	Code int
	Time time.Time
}

func (r Request) String() string { return fmt.Sprintf("%s %s -> %d", r.Verb, r.URI, r.Code) }

// IsWrite reports whether r tried to change something, whatever came of it. Dry
// runs and access reviews store nothing, so they are not writes.
func (r Request) IsWrite() bool {
	review := r.Group == "authorization.k8s.io" || r.Group == "authentication.k8s.io"
	return !r.DryRun && !review && slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
}

// Requests are requests in the order of their arrival.
type Requests []Request

// Where returns the requests that keep accepts.
func (rs Requests) Where(keep func(Request) bool) Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r Request) bool { return !keep(r) })
}

// Writes returns the requests that tried to change something.
func (rs Requests) Writes() Requests { return rs.Where(Request.IsWrite) }

// DryRuns returns the dry runs.
func (rs Requests) DryRuns() Requests { return rs.Where(func(r Request) bool { return r.DryRun }) }

// For returns the requests for a resource, such as "deployments".
func (rs Requests) For(resource string) Requests {
	return rs.Where(func(r Request) bool { return r.Resource == resource })
}

func (rs Requests) String() string {
	var b strings.Builder
	for _, r := range rs {
		b.WriteString("\n\t" + r.String())
	}
	return b.String()
}

// Mark returns the present end of the audit log.
func (cp *ControlPlane) Mark() Mark {
	info, err := os.Stat(cp.path(auditLogFile))
	if err != nil {
		return 0
	}
	return Mark(info.Size())
}

// Requests returns every request that user has made since the mark; user ""
// means anyone but the control plane itself. It waits a little for the replies
// to requests still in flight, watches apart.
func (cp *ControlPlane) Requests(t T, since Mark, user string) Requests {
	t.Helper()
	end := cp.Mark()
	deadline := time.Now().Add(5 * time.Second)
	for {
		requests, pending, err := cp.readAudit(since, end, user)
		check(t, err)
		if !pending || time.Now().After(deadline) {
			return requests
		}
		time.Sleep(20 * time.Millisecond)
	}
}

type auditEvent struct {
	AuditID, Stage, Verb, RequestURI string
	User, ImpersonatedUser           struct{ Username string }
	ObjectRef                        struct{ APIGroup, APIVersion, Resource, Subresource, Namespace, Name string }
	ResponseStatus                   struct{ Code int }
	RequestReceivedTimestamp         time.Time
}

func (e auditEvent) request() Request {
	_, rawQuery, _ := strings.Cut(e.RequestURI, "?")
	query, _ := url.ParseQuery(rawQuery)
	ref := e.ObjectRef
	return Request{
		User: e.User.Username, As: e.ImpersonatedUser.Username, Verb: e.Verb, URI: e.RequestURI,
		Group: ref.APIGroup, Version: ref.APIVersion, Resource: ref.Resource, Subresource: ref.Subresource,
		Namespace: ref.Namespace, Name: ref.Name,
		DryRun: query.Has("dryRun"), Code: e.ResponseStatus.Code, Time: e.RequestReceivedTimestamp,
	}
}

// readAudit returns the requests received between two marks, and whether a
// reply to one of them is still to be logged.
func (cp *ControlPlane) readAudit(since, end Mark, user string) (requests Requests, pending bool, err error) {
	file, err := os.Open(cp.path(auditLogFile))
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(int64(since), io.SeekStart); err != nil {
		return nil, false, err
	}
	index := map[string]int{}
	awaited := map[string]bool{}
	for lines, offset := bufio.NewReader(file), since; ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return requests, len(awaited) > 0, nil
		} else if err != nil {
			return nil, false, err
		}
		offset += Mark(len(line))
		// A mark taken during a write falls inside a line.
		if !bytes.HasPrefix(line, []byte(`{"kind":"Event"`)) || !bytes.Contains(line, []byte(user)) {
			continue
		}
		var e auditEvent
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, false, fmt.Errorf("reading the audit log: %w", err)
		}
		if i, seen := index[e.AuditID]; seen {
			requests[i] = e.request()
			delete(awaited, e.AuditID)
		} else if e.Stage == "RequestReceived" && offset <= end && (user == "" || e.User.Username == user) {
			index[e.AuditID] = len(requests)
			requests = append(requests, e.request())
			if e.Verb != "watch" && int64(offset) > cp.killedAt.Load() {
				awaited[e.AuditID] = true
			}
		}
	}
}
