package lease

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// bubble runs a subtest on synctest's clock.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// heldBy returns a Lease of 15 seconds that was renewed just now, by our clock.
func heldBy(holder string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1"},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: ptr.To[int32](15), RenewTime: ptr.To(metav1.NowMicro()),
		},
	}
}

func TestWhenARivalsLeaseExpires(t *testing.T) {
	type spec = coordinationv1.LeaseSpec
	const duration = 15 * time.Second
	clockOff := func(by time.Duration) func(*spec) {
		return func(s *spec) { s.RenewTime.Time = s.RenewTime.Add(by) }
	}
	for name, tc := range map[string]struct {
		edit func(*spec)
		// observed is the time between our two readings of the Lease.
		observed time.Duration
		free     bool
	}{
		"just seen":                        {},
		"unchanged for its duration":       {observed: duration},
		"unchanged for longer":             {observed: duration + 1, free: true},
		"a longer duration than ours":      {edit: func(s *spec) { s.LeaseDurationSeconds = ptr.To[int32](60) }, observed: time.Minute},
		"a clock that may be behind":       {edit: clockOff(-duration - maxSkew)},
		"older than skew can explain":      {edit: clockOff(-duration - maxSkew - 1), free: true},
		"a clock that is ahead, unchanged": {edit: clockOff(time.Hour), observed: duration + 1, free: true},
		"no time of renewal":               {edit: func(s *spec) { s.RenewTime = nil }},
		"no duration":                      {edit: func(s *spec) { s.LeaseDurationSeconds = nil }, observed: 1, free: true},
		"released":                         {edit: func(s *spec) { s.HolderIdentity = nil }, free: true},
		"our own":                          {edit: func(s *spec) { s.HolderIdentity = ptr.To("us") }, free: true},
	} {
		bubble(t, name, func(t *testing.T) {
			lease := heldBy("them")
			if tc.edit != nil {
				tc.edit(&lease.Spec)
			}
			var o observer
			o.rival(lease, "us")
			time.Sleep(tc.observed)
			want := "them"
			if tc.free {
				want = ""
			}
			if got := o.rival(lease, "us"); got != want {
				t.Errorf("the rival is %q, want %q", got, want)
			}
		})
	}
}

func TestARenewalRestartsTheObservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o observer
		lease := heldBy("them")
		o.rival(lease, "us")
		time.Sleep(time.Minute)
		lease.ResourceVersion = "2"
		if o.rival(lease, "us") == "" {
			t.Error("a Lease that has just changed counts as expired")
		}
		time.Sleep(16 * time.Second)
		if o.rival(lease, "us") != "" {
			t.Error("the renewed Lease does not expire")
		}
	})
}

func TestTheFence(t *testing.T) {
	const duration = 10 * time.Second
	for name, tc := range map[string]struct {
		// answered is how long the write of the Lease took, and idle the time since.
		answered, idle time.Duration
		released       bool
		want           error
	}{
		"open for nine tenths of the duration": {idle: 9 * time.Second},
		"closed before the Lease expires":      {idle: 9*time.Second + 1, want: ErrLost},
		"a slow answer buys no time":           {answered: 5 * time.Second, idle: 5 * time.Second, want: ErrLost},
		"closed by a release":                  {released: true, want: context.Canceled},
	} {
		bubble(t, name, func(t *testing.T) {
			held, stop := context.WithCancelCause(t.Context())
			defer stop(nil)
			var d deadline
			sent := time.Now()
			time.Sleep(tc.answered)
			d.extend(sent, duration)
			time.Sleep(tc.idle)
			if tc.released {
				stop(context.Canceled)
			}
			if err := d.fence(held, stop)(); !errors.Is(err, tc.want) {
				t.Errorf("the fence says %v, want %v", err, tc.want)
			}
			if err := context.Cause(held); !errors.Is(err, tc.want) {
				t.Errorf("the holder's context says %v, want %v", err, tc.want)
			}
		})
	}
}

func TestOnlyATimelyRenewalKeepsTheFenceOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d deadline
		allow := d.fence(context.WithCancelCause(t.Context()))
		for range 3 {
			d.extend(time.Now(), 10*time.Second)
			time.Sleep(8 * time.Second)
			if err := allow(); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(2 * time.Second)
		if allow() == nil {
			t.Fatal("the fence is still open")
		}
		d.extend(time.Now(), 10*time.Second)
		if allow() == nil {
			t.Error("a late renewal opened the fence again")
		}
	})
}

func TestRenewalPacing(t *testing.T) {
	for name, tc := range map[string]struct {
		// Both are in seconds from taking a Lease of 60, and end with its context at 70.
		failing, want []int
		latency       time.Duration
	}{
		"three times a duration":    {want: []int{20, 40, 60}},
		"however long each takes":   {latency: 8 * time.Second, want: []int{12, 32, 52}},
		"sooner after each failure": {failing: []int{20, 23}, want: []int{20, 23, 26, 46, 66}},
	} {
		bubble(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 70*time.Second)
			defer cancel()
			start := time.Now()
			var got []int
			keepRenewing(ctx, time.Minute, tc.latency, func(context.Context) error {
				at := int(time.Since(start).Seconds())
				got = append(got, at)
				time.Sleep(tc.latency)
				if slices.Contains(tc.failing, at) {
					return errors.New("no answer")
				}
				return nil
			})
			if !slices.Equal(got, tc.want) {
				t.Errorf("renewed at %v, want %v", got, tc.want)
			}
		})
	}
}
