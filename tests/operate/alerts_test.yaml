# For `promtool test rules`. Each rule has a series that must fire it and a near miss that must not.
rule_files: [../../deploy/alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'dlc_table_blocked{table="shop.orders", instance="a"}', values: 1x10}
      - {series: 'dlc_table_blocked{table="shop.brief", instance="a"}', values: 0x6 1x3}
      - {series: 'input_connection_failed{path="root.input", instance="a"}', values: 0+30x10}
      - {series: 'output_connection_failed{path="root.output", instance="a"}', values: 0 3x10}
      - {series: 'output_connection_failed{path="root.output", instance="b"}', values: 0+30x10}
      - {series: 'dlc_bad_rows_total{table="shop.first"}', values: _x5 1x60}
      - {series: 'dlc_bad_rows_total{table="shop.again"}', values: 4x35 5x30}
      - {series: 'dlc_bad_rows_total{table="shop.none"}', values: _x35 0x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: DlcTableBlocked
        exp_alerts:
          - exp_labels: {severity: critical, table: shop.orders, instance: a}
            exp_annotations: {summary: shop.orders cannot be written. The log of a says why.}
      - eval_time: 10m
        alertname: DlcNotConnected
        exp_alerts:
          - exp_labels: {severity: critical, path: root.input, instance: a}
            exp_annotations: {summary: root.input of a cannot connect.}
          - exp_labels: {severity: critical, path: root.output, instance: b}
            exp_annotations: {summary: root.output of b cannot connect.}
      - eval_time: 18m
        alertname: DlcBadRows
        exp_alerts:
          - exp_labels: {severity: warning, table: shop.first}
            exp_annotations: {summary: Rows for shop.first were rejected or set aside.}
      - eval_time: 40m
        alertname: DlcBadRows
        exp_alerts:
          - exp_labels: {severity: warning, table: shop.again}
            exp_annotations: {summary: Rows for shop.again were rejected or set aside.}

  - interval: 1m
    input_series:
      - {series: 'dlc_source_lag_seconds{instance="a"}', values: 1200x70}
      - {series: 'dlc_source_lag_seconds{instance="b"}', values: 600x70}
      - {series: 'dlc_commit_duration_seconds_bucket{table="shop.slow", le="30"}', values: 0+1x70}
      - {series: 'dlc_commit_duration_seconds_bucket{table="shop.slow", le="60"}', values: 0+2x70}
      - {series: 'dlc_commit_duration_seconds_bucket{table="shop.slow", le="+Inf"}', values: 0+2x70}
      - {series: 'dlc_commit_duration_seconds_bucket{table="shop.quick", le="30"}', values: 0+19x70}
      - {series: 'dlc_commit_duration_seconds_bucket{table="shop.quick", le="60"}', values: 0+20x70}
      - {series: 'dlc_commit_duration_seconds_bucket{table="shop.quick", le="+Inf"}', values: 0+20x70}
      - {series: 'dlc_table_files{table="shop.orders", content="deletes"}', values: 1500x70}
      - {series: 'dlc_table_files{table="shop.orders", content="data"}', values: 9000x70}
      - {series: 'dlc_optimize_failures_total{table="shop.orders"}', values: 0+1x70}
      - {series: 'dlc_optimize_failures_total{table="shop.once"}', values: 0x35 1x35}
    alert_rule_test:
      - eval_time: 65m
        alertname: DlcSourceLagging
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a is 20m 0s behind its source.}
      - eval_time: 65m
        alertname: DlcSlowCommits
        exp_alerts:
          - exp_labels: {severity: warning, table: shop.slow}
            exp_annotations: {summary: Commits to shop.slow take over 30 seconds.}
      - eval_time: 65m
        alertname: DlcDeleteFilesPilingUp
        exp_alerts:
          - exp_labels: {severity: warning, table: shop.orders, content: deletes}
            exp_annotations: {summary: "shop.orders has 1500 delete files, which slow its queries."}
      - eval_time: 65m
        alertname: DlcOptimizationFailing
        exp_alerts:
          - exp_labels: {severity: warning, table: shop.orders}
            exp_annotations: {summary: Optimizing shop.orders keeps failing.}

  - interval: 1m
    input_series:
      - {series: 'dlc_table_state{table="shop.orders"}', values: 0 3x5}
      - {series: 'dlc_table_state{table="shop.reloading"}', values: 2x6}
    alert_rule_test:
      - eval_time: 3m
        alertname: DlcTableParked
        exp_alerts:
          - exp_labels: {severity: critical, table: shop.orders}
            exp_annotations: {summary: "shop.orders is parked. `dlc-connect status` says why, and what mends it."}
