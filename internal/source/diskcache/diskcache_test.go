package diskcache

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// names returns the sorted names in dir.
func names(dir string) string {
	entries, _ := os.ReadDir(dir)
	var all []string
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return strings.Join(all, " ")
}

// file is something in a cache's directory.
type file struct {
	name string
	size int
	age  time.Duration
}

func (f file) write(t *testing.T, c *Cache) {
	t.Helper()
	name := filepath.Join(c.dir, f.name)
	must(t, os.MkdirAll(c.dir, 0o700))
	must(t, os.WriteFile(name, make([]byte, f.size), 0o600))
	must(t, os.Chtimes(name, time.Time{}, time.Now().Add(-f.age)))
}

// unwritable returns a path that not even root can make a directory.
func unwritable(t *testing.T) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(name, nil, 0o600))
	return filepath.Join(name, "cache")
}

func TestEviction(t *testing.T) {
	const minute, hour = time.Minute, time.Hour
	// Each case stores "new-1", of 10 bytes, beside the files.
	for _, tc := range []struct {
		name   string
		policy Policy
		files  []file
		want   string
	}{
		{"no limits", Policy{}, []file{{"a", 1000, 9000 * hour}}, "a new-1"},
		{"bytes", Policy{MaxBytes: 30}, []file{{"a", 1, 3 * hour}, {"b", 10, 2 * hour}, {"c", 10, hour}}, "b c new-1"},
		{"a large entry does not take smaller ones with it", Policy{MaxBytes: 30}, []file{{"a", 10, 2 * hour}, {"b", 25, hour}}, "a new-1"},
		{"entries", Policy{MaxEntries: 2}, []file{{"a", 1, hour}, {"b", 1, 2 * hour}}, "a new-1"},
		{"age", Policy{MaxAge: 2 * hour}, []file{{"a", 1, hour}, {"b", 1, 3 * hour}}, "a new-1"},
		{"every group", Policy{MaxPerGroup: 1}, []file{{"a-1", 1, 2 * hour}, {"a-2", 1, hour}, {"new-0", 1, hour}}, "a-2 new-1"},
		{"a batch frees a quarter of the bytes", Policy{MaxBytes: 40, Batch: true}, []file{{"a", 20, hour}, {"b", 10, 2 * hour}}, "a new-1"},
		{"a batch frees a quarter of the entries", Policy{MaxEntries: 4, Batch: true},
			[]file{{"a", 1, hour}, {"b", 1, 2 * hour}, {"c", 1, 3 * hour}}, "a b new-1"},
		{"foreign files", Policy{Suffix: ".x", MaxEntries: 1}, []file{{"a.x", 1, hour}, {"notes", 1, 9000 * hour}}, "new-1.x notes"},
		{"what a crash left", Policy{Suffix: ".x"}, []file{{"a.tmp", 1, 2 * hour}, {"partial-1", 1, 2 * hour}}, "new-1.x"},
		{"what another process is writing", Policy{MaxEntries: 1}, []file{{"a.tmp", 1, minute}, {"partial-1", 1, minute}}, "a.tmp new-1 partial-1"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := In(t.TempDir(), "c", tc.policy)
			for _, f := range tc.files {
				f.write(t, c)
			}
			s := c.Create()
			defer s.Close()
			_, _ = s.Write(make([]byte, 10))
			c.Store("new-1", s)
			if got := names(c.dir); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

func TestBatchesStayWithinTheLimitsAndGoByLastUse(t *testing.T) {
	for _, policy := range []Policy{{MaxBytes: 8000, MaxEntries: 1000, Batch: true}, {MaxBytes: 1 << 20, MaxEntries: 8, Batch: true}} {
		c := In(t.TempDir(), "c", policy)
		most := 0
		for i := range 40 {
			key := fmt.Sprint(i)
			c.Put(key, make([]byte, 935)) // With the checksum, 1000 bytes.
			must(t, os.Chtimes(c.path(key), time.Time{}, time.Unix(int64(i+1), 0)))
			most = max(most, len(c.list()))
			if most > 8 || c.Get("0") == nil {
				t.Fatalf("after %d entries the cache holds %s", i+1, names(c.dir))
			}
		}
		if c.Get("39") == nil || c.Get("1") != nil {
			t.Error("eviction does not go by last use")
		}
		if most < 8 {
			t.Errorf("it evicted with room to spare, at %d entries", most)
		}
	}
}

func TestKeys(t *testing.T) {
	c := In(t.TempDir(), "c", Policy{Suffix: ".x"})
	for _, f := range []file{{"a-1.x", 0, time.Hour}, {"a-2.x", 0, time.Minute}, {"a-3.tmp", 0, 0}, {"a-4", 0, 0}, {"b-1.x", 0, 0}} {
		f.write(t, c)
	}
	if got := c.Keys("a-"); !slices.Equal(got, []string{"a-2", "a-1"}) {
		t.Errorf("got %v", got)
	}
}

func TestOnlyASoundEntryIsReturned(t *testing.T) {
	// This is the stored format: the SHA-256 of the key and the data, and then the data.
	const sound = "bbd8ec9fdc289be1c3b917c095321036295aea926bc6f8adb36a1c4c5ab0d54a\ndata\n"
	for _, tc := range []struct{ name, key, content, want string }{
		{"sound", "key", sound, "data\n"},
		{"empty", "key", "", ""},
		{"cut short", "key", sound[:len(sound)-2], ""},
		{"altered", "key", strings.Replace(sound, "data", "date", 1), ""},
		{"renamed", "other", sound, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := In(t.TempDir(), ".", Policy{})
			must(t, os.WriteFile(c.path(tc.key), []byte(tc.content), 0o600))
			if got := string(c.Get(tc.key)); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
			if removed := names(c.dir) == ""; removed != (tc.want == "") {
				t.Errorf("removed: %t", removed)
			}
		})
	}
}

func TestAnEntryAppearsWholeAndPrivate(t *testing.T) {
	c := In(t.TempDir(), "c", Policy{})
	s := c.Create()
	defer s.Close()
	_, _ = s.Write(make([]byte, spoolBuffer+1))
	if keys := c.Keys(""); len(keys) > 0 {
		t.Errorf("before it is stored, there are %v", keys)
	}
	if !c.Store("key", s) || names(c.dir) != "key" || c.list()[0].Size() != s.Size() {
		t.Fatalf("the cache holds %s", names(c.dir))
	}
	for _, name := range []string{c.dir, c.path("key")} {
		if stat, err := os.Stat(name); err != nil || stat.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others (%v)", name, err)
		}
	}
}

func TestWritersOfOneKeyDoNotMix(t *testing.T) {
	dir := t.TempDir()
	var running sync.WaitGroup
	for i := range 8 {
		c := &Cache{dir: dir} // As in another process.
		running.Go(func() {
			for range 20 {
				c.Put("key", bytes.Repeat([]byte{byte(i)}, 10_000))
				if got := c.Get("key"); len(got) != 10_000 || bytes.Count(got, got[:1]) != len(got) {
					t.Errorf("got %d bytes, or those of two writers", len(got))
				}
			}
		})
	}
	running.Wait()
}

func TestWithoutAWritableDirectory(t *testing.T) {
	want := bytes.Repeat([]byte("0123456"), spoolBuffer/2)
	for _, tc := range []struct{ name, root, temp string }{
		{"the temporary directory", unwritable(t), t.TempDir()},
		{"memory", unwritable(t), unwritable(t)},
		{"no home", "", t.TempDir()},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Setenv("TMPDIR", tc.temp)
			t.Setenv("HOME", "")
			t.Setenv("XDG_CACHE_HOME", "")
			c := In(tc.root, "c", Policy{})
			s := c.Create()
			defer s.Close()
			_, _ = s.Write(want)
			if c.Store("large", s) || names(tc.temp) != "" {
				t.Errorf("it claims to have stored the entry, or left %q", names(tc.temp))
			}
			got := make([]byte, len(want))
			if _, err := s.ReadAt(got, 0); err != nil || !bytes.Equal(got, want) {
				t.Errorf("what was written does not read back: %v", err)
			}
			c.Put("small", []byte("data"))
			if got := In(tc.root, "c", Policy{}).Get("small"); string(got) != "data" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestMemoryIsBounded(t *testing.T) {
	c := In(unwritable(t), "c", Policy{})
	c.Put("first", make([]byte, maxMemoryBytes/2+1))
	c.Put("second", make([]byte, maxMemoryBytes/2))
	c.Put("huge", make([]byte, maxMemoryBytes+1))
	for key, want := range map[string]bool{"first": false, "second": true, "huge": false} {
		if held := c.Get(key) != nil; held != want {
			t.Errorf("%s is held: %t", key, held)
		}
	}
}

func TestAFullDiskSpillsIntoMemory(t *testing.T) {
	c := In(t.TempDir(), "c", Policy{})
	s := c.Create()
	want := bytes.Repeat([]byte("0123456"), spoolBuffer/2)
	_, _ = s.Write(want[:spoolBuffer])
	readOnly, err := os.Open(s.name)
	must(t, err)
	s.file = readOnly
	_, _ = s.Write(want[spoolBuffer:])
	c.Store("kept", s)
	got := make([]byte, len(want)-3)
	if _, err := s.ReadAt(got, 3); err != nil || !bytes.Equal(got, want[3:]) {
		t.Errorf("what was written does not read back: %v", err)
	}
	if left := names(c.dir); left != "" {
		t.Errorf("an incomplete file was kept: %s", left)
	}
}
