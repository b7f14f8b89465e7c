package controlplane

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
)

// EtcdValues returns what etcd holds under a key prefix, by key. A custom
// resource is JSON at /registry/GROUP/PLURAL/[NAMESPACE/]NAME.
func (cp *ControlPlane) EtcdValues(t T, prefix string) map[string][]byte {
	t.Helper()
	values := map[string][]byte{}
	limit := 500
	for from, more := prefix, true; more; {
		query, err := json.Marshal(map[string]any{"key": []byte(from), "range_end": []byte(prefix + "\xff"), "limit": limit})
		check(t, err)
		resp, err := http.Post(cp.EtcdURL+"/v3/kv/range", "application/json", bytes.NewReader(query))
		check(t, err)
		var reply struct {
			KVs  []struct{ Key, Value []byte }
			More bool
		}
		check(t, errors.Join(json.NewDecoder(resp.Body).Decode(&reply), resp.Body.Close()))
		if resp.StatusCode == http.StatusTooManyRequests && limit > 1 {
			limit /= 2 // One reply may hold only a few megabytes.
			continue
		}
		if resp.StatusCode != http.StatusOK {
			t.Fatalf("reading %s from etcd: %s", prefix, resp.Status)
		}
		for _, kv := range reply.KVs {
			values[string(kv.Key)] = kv.Value
			from = string(kv.Key) + "\x00"
		}
		more = reply.More
	}
	return values
}

// EtcdPut stores a value behind the API server's back, as the restore of a backup
// does. An object as JSON keeps its UID, generation, status and managedFields.
func (cp *ControlPlane) EtcdPut(t T, key string, value []byte) {
	t.Helper()
	request, err := json.Marshal(map[string][]byte{"key": []byte(key), "value": value})
	check(t, err)
	resp, err := http.Post(cp.EtcdURL+"/v3/kv/put", "application/json", bytes.NewReader(request))
	check(t, err)
	check(t, resp.Body.Close())
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("writing %s to etcd: %s", key, resp.Status)
	}
}

// StoredVersions counts a CRD's objects by the apiVersion at which etcd holds them.
func (cp *ControlPlane) StoredVersions(t T, group, plural string) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, value := range cp.EtcdValues(t, "/registry/"+group+"/"+plural+"/") {
		var stored struct{ APIVersion string }
		check(t, json.Unmarshal(value, &stored))
		counts[stored.APIVersion]++
	}
	return counts
}
