# Prometheus alert rules. docs/operations.md says what to do about each.
groups:
  - name: dlc-connect
    rules:
      - alert: DlcTableParked
        expr: dlc_table_state == 3
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} is parked. `dlc-connect status` says why, and what mends it."

      - alert: DlcTableBlocked
        expr: dlc_table_blocked == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} cannot be written. The log of {{ $labels.instance }} says why."

      - alert: DlcNotConnected
        expr: rate(input_connection_failed[2m]) > 0 or rate(output_connection_failed[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.path }} of {{ $labels.instance }} cannot connect."

      - alert: DlcSourceLagging
        expr: dlc_source_lag_seconds > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind its source."

      # A counter's first value is no increase to Prometheus, hence the second half.
      - alert: DlcBadRows
        expr: increase(dlc_bad_rows_total[15m]) > 0 or (dlc_bad_rows_total > 0 unless dlc_bad_rows_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "Rows for {{ $labels.table }} were rejected or set aside."

      - alert: DlcSlowCommits
        expr: histogram_quantile(0.9, rate(dlc_commit_duration_seconds_bucket[15m])) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Commits to {{ $labels.table }} take over 30 seconds."

      - alert: DlcDeleteFilesPilingUp
        expr: dlc_table_files{content="deletes"} > 1000
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} has {{ $value }} delete files, which slow its queries."

      - alert: DlcOptimizationFailing
        expr: increase(dlc_optimize_failures_total[30m]) > 2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Optimizing {{ $labels.table }} keeps failing."
