package object

import (
	"reflect"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
)

// drawValue draws from so few values that equal ones, and nearly equal ones, are common.
func drawValue(t *rapid.T, depth int) any {
	scalars := []any{nil, true, false, "", "1", "true", int64(0), int64(1), 1.0, 1.5, []any(nil), Map(nil)}
	switch rapid.IntRange(0, min(depth, 2)).Draw(t, "sort") {
	case 1:
		list := []any{}
		for range rapid.IntRange(0, 2).Draw(t, "length") {
			list = append(list, drawValue(t, depth-1))
		}
		return list
	case 2:
		return drawMap(t, depth-1)
	}
	return rapid.SampledFrom(scalars).Draw(t, "scalar")
}

func drawMap(t *rapid.T, depth int) Map {
	m := Map{}
	for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 3).Draw(t, "keys") {
		m[key] = drawValue(t, depth)
	}
	return m
}

func TestSharingChangesNoValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Sharer
		var got, want []Map
		for range 20 {
			m := drawMap(t, 4)
			want = append(want, runtime.DeepCopyJSON(m))
			s.Share(m)
			got = append(got, m)
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %#v\nwant %#v", got, want)
		}
	})
}

func TestEqualPartsAreShared(t *testing.T) {
	var s Sharer
	memories := map[uintptr]bool{}
	var objects []Map
	for i := range 2 * mostSeen {
		m := Map{"name": strconv.Itoa(i), "ports": []any{Map{"port": int64(80), "name": "http"}}}
		s.Share(m)
		objects = append(objects, m)
	}
	for _, m := range objects {
		memories[reflect.ValueOf(m["ports"]).Pointer()] = true
	}
	// Each time that it forgets, it starts on another copy.
	if len(memories) > 4 || len(s.seen) > mostSeen {
		t.Errorf("%d copies are left, and %d values are remembered", len(memories), len(s.seen))
	}
}
