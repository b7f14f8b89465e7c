// Package metrics holds what a loop exposes to Prometheus.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Metrics is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry

	syncs, drift, migrations *prometheus.CounterVec
	duration                 *prometheus.HistogramVec
	sourceErrors             prometheus.Counter

	revision, synced, healthy, watching, suspended, pinned, contested, waiting, expiry *prometheus.GaugeVec
}

// New returns metrics in a registry of their own.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append(labels, "bundle"))
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append(labels, "bundle"))
	}
	return &Metrics{
		registry:   registry,
		syncs:      counter("evenkeel_syncs_total", "Syncs that wrote, or changed the revision or state.", "result"),
		drift:      counter("evenkeel_drift_total", "Objects repaired after drift or deletion."),
		migrations: counter("evenkeel_migrations_total", "CRD migrations.", "result"),
		duration: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "evenkeel_sync_duration_seconds", Help: "Time that a sync worked, without its waits.", Buckets: prometheus.ExponentialBuckets(0.01, 4, 9),
		}, []string{"bundle"}),
		sourceErrors: with.NewCounter(prometheus.CounterOpts{Name: "evenkeel_source_errors_total", Help: "Failed fetches and unusable configs."}),
		revision:     gauge("evenkeel_revision_info", "The latest revision.", "revision"),
		synced:       gauge("evenkeel_bundle_synced", "1 if the latest revision is applied in full."),
		healthy:      gauge("evenkeel_bundle_healthy", "0 if an object has not rolled out, or cannot be read or applied."),
		watching:     gauge("evenkeel_bundle_watching", "0 while a watch is not following the cluster."),
		suspended:    gauge("evenkeel_bundle_suspended", "1 while the bundle is suspended."),
		pinned:       gauge("evenkeel_bundle_pinned", "1 while a rollback pins the bundle."),
		contested:    gauge("evenkeel_contested_fields", "Fields left to a rival."),
		waiting:      gauge("evenkeel_waiting_objects", "Objects and tasks that wait for something."),
		expiry:       gauge("evenkeel_certificate_expiry_timestamp_seconds", "When a serving certificate or its CA expires, whichever is first.", "namespace", "secret"),
	}
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// SourceError counts a fetch or config that failed.
func (m *Metrics) SourceError() { m.sourceErrors.Inc() }

// Did counts something that was done.
func (m *Metrics) Did(e result.Event) {
	switch {
	case e.Task == task.Migration:
		m.migrations.WithLabelValues("success", e.Bundle).Inc()
	case e.Repair:
		m.drift.WithLabelValues(e.Bundle).Inc()
	}
}

// Synced counts a sync that has ended as r says.
func (m *Metrics) Synced(r *reconcile.Report, took time.Duration) {
	m.syncs.WithLabelValues(string(r.State), r.Bundle).Inc()
	m.duration.WithLabelValues(r.Bundle).Observe(took.Seconds())
	m.setRevision(r)
	m.expiry.DeletePartialMatch(prometheus.Labels{"bundle": r.Bundle})
	for _, t := range r.FailedTasks {
		if t.Kind == task.Migration {
			m.migrations.WithLabelValues("failed", r.Bundle).Inc()
		}
	}
}

func (m *Metrics) setRevision(r *reconcile.Report) {
	m.revision.DeletePartialMatch(prometheus.Labels{"bundle": r.Bundle})
	m.revision.WithLabelValues(r.Revision, r.Bundle).Set(1)
}

// Observe sets a bundle's gauges.
func (m *Metrics) Observe(r *reconcile.Report) {
	flag := map[bool]float64{true: 1}
	m.suspended.WithLabelValues(r.Bundle).Set(flag[r.Freeze.Suspended != nil])
	m.pinned.WithLabelValues(r.Bundle).Set(flag[r.Freeze.Pinned != nil])
	m.synced.WithLabelValues(r.Bundle).Set(flag[r.State == inventory.Synced])
	if healthy, known := healthOf(r); known {
		m.healthy.WithLabelValues(r.Bundle).Set(flag[healthy])
	}
	if r.Freeze.Suspended != nil {
		m.setRevision(r) // It has no sync to do that.
	}
	// Neither is looked into then, so a value would be a guess.
	if r.Freeze.Suspended != nil && r.State != inventory.Failed {
		m.synced.DeleteLabelValues(r.Bundle)
		m.healthy.DeleteLabelValues(r.Bundle)
	}
	m.watching.WithLabelValues(r.Bundle).Set(flag[r.Watching])
	m.contested.WithLabelValues(r.Bundle).Set(float64(len(r.Contested)))
	m.waiting.WithLabelValues(r.Bundle).Set(float64(len(r.Waiting) + len(r.Unpruned)))
	// A counter that starts at its first increment hides that increment from rate().
	for _, state := range []inventory.State{inventory.Synced, inventory.Waiting, inventory.Failed} {
		m.syncs.WithLabelValues(string(state), r.Bundle)
	}
	m.drift.WithLabelValues(r.Bundle)
	m.migrations.WithLabelValues("success", r.Bundle)
	m.migrations.WithLabelValues("failed", r.Bundle)
	for _, c := range r.Certificates {
		if expires := c.End(); !expires.IsZero() {
			m.expiry.WithLabelValues(c.Namespace, c.Secret, r.Bundle).Set(float64(expires.Unix()))
		}
	}
}

// healthOf says what a pass has shown of a bundle's health. Only objects that need no
// write are judged, so to find none unready proves nothing if others wait or have failed.
func healthOf(r *reconcile.Report) (healthy, known bool) {
	judgedAll := r.State == inventory.Synced || r.Total > 0 && r.Done == r.Total
	switch {
	case r.Health == result.Unhealthy:
		return false, true
	case judgedAll:
		return true, true
	}
	return false, r.State == inventory.Failed
}

// Forget drops the gauges of a bundle that this process no longer looks after.
func (m *Metrics) Forget(bundle string) {
	for _, g := range []*prometheus.GaugeVec{m.revision, m.synced, m.healthy, m.watching, m.suspended, m.pinned, m.contested, m.waiting, m.expiry} {
		g.DeletePartialMatch(prometheus.Labels{"bundle": bundle})
	}
}
