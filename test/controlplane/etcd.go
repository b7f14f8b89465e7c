package controlplane

import (
	"bytes"
	"encoding/json"
	"net/http"
)

// EtcdValues returns what etcd holds under a key prefix, by key. A custom
// resource is JSON at /registry/GROUP/PLURAL/[NAMESPACE/]NAME.
func (cp *ControlPlane) EtcdValues(t T, prefix string) map[string][]byte {
	t.Helper()
	query, err := json.Marshal(map[string][]byte{"key": []byte(prefix), "range_end": []byte(prefix + "\xff")})
	check(t, err)
	resp, err := http.Post(cp.EtcdURL+"/v3/kv/range", "application/json", bytes.NewReader(query))
	check(t, err)
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("reading %s from etcd: %s", prefix, resp.Status)
	}
	var reply struct{ KVs []struct{ Key, Value []byte } }
	check(t, json.NewDecoder(resp.Body).Decode(&reply))
	values := map[string][]byte{}
	for _, kv := range reply.KVs {
		values[string(kv.Key)] = kv.Value
	}
	return values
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
