# Without the Prometheus Operator, everything under spec is an ordinary rule file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: evenkeel
spec:
  groups:
  - name: evenkeel
    rules:
    - alert: EvenkeelDown
      expr: absent(up{job="evenkeel"} == 1)
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: No evenkeel is running, so nothing is synced and no certificate is renewed.
    - alert: EvenkeelSourceFailing
      expr: increase(evenkeel_source_errors_total[10m]) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: evenkeel cannot read or use its source. The log of {{ or $labels.pod $labels.instance }} says why.
    - alert: EvenkeelBundleNotSynced
      expr: max by (bundle) (evenkeel_bundle_synced) == 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Bundle {{ $labels.bundle }} does not match git. See evenkeel status {{ $labels.bundle }}.
    - alert: EvenkeelBundleUnhealthy
      expr: max by (bundle) (evenkeel_bundle_healthy) == 0
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: Bundle {{ $labels.bundle }} has objects that are not ready. See evenkeel status {{ $labels.bundle }}.
    - alert: EvenkeelBundleNotFollowingGit
      expr: max by (bundle) (evenkeel_bundle_suspended) == 1 or max by (bundle) (evenkeel_bundle_pinned) == 1
      for: 24h
      labels: {severity: info}
      annotations:
        summary: Bundle {{ $labels.bundle }} has been suspended or pinned for a day. evenkeel status {{ $labels.bundle }} says by whom.
    - alert: EvenkeelNotWatching
      expr: max by (bundle) (evenkeel_bundle_watching) == 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: Bundle {{ $labels.bundle }} sees changes late or not at all. The log says why.
    - alert: EvenkeelObjectsWaiting
      expr: max by (bundle) (evenkeel_waiting_objects) > 0
      for: 30m
      labels: {severity: info}
      annotations:
        summary: Objects of bundle {{ $labels.bundle }} wait for something that evenkeel status names.
    - alert: EvenkeelFieldsContested
      expr: max by (bundle) (evenkeel_contested_fields) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Another controller keeps changing fields of bundle {{ $labels.bundle }}. evenkeel status prints the ignore rule.
    - alert: EvenkeelFrequentDrift
      expr: sum by (bundle) (increase(evenkeel_drift_total[1h])) > 20
      labels: {severity: info}
      annotations:
        summary: Objects of bundle {{ $labels.bundle }} are often changed outside git.
    - alert: EvenkeelMigrationFailing
      # After a failure in a loop's first sync, the counter is never seen at 0, and so shows no increase.
      expr: |
        sum by (bundle) (
          increase(evenkeel_migrations_total{result="failed"}[30m]) > 0
          or (evenkeel_migrations_total{result="failed"} > 0 unless evenkeel_migrations_total offset 30m)
        )
      labels: {severity: warning}
      annotations:
        summary: A CRD of bundle {{ $labels.bundle }} could not be migrated. See evenkeel status {{ $labels.bundle }}.
    - alert: EvenkeelCertificateExpiring
      expr: min by (bundle, namespace, secret) (evenkeel_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
      for: 1h
      labels: {severity: critical}
      annotations:
        summary: The certificate in {{ $labels.namespace }}/{{ $labels.secret }} expires within a week and has not been renewed.
