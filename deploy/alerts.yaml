# Example Prometheus alerts. They assume that the nodes are scraped as the job "frazil".
#
# None watches frazil_snapshot_age_seconds, because an idle topic makes no snapshots.
groups:
  - name: frazil
    rules:
      - alert: FrazilNodeDown
        expr: up{job="frazil"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: FrazilRequestsFailing
        expr: |
          sum by (api) (rate(frazil_responses_total{code=~"5.."}[5m])) / sum by (api) (rate(frazil_responses_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.api }} requests fail. `frazil table list` shows which tables are failing."

      - alert: FrazilUpkeepFailing
        expr: max by (table) (frazil_upkeep_failing_jobs) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Background work on {{ $labels.table }} keeps failing. The nodes' logs give the cause."

      - alert: FrazilIndexingBehind
        expr: sum by (table) (frazil_lag_offsets) > 1000000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is {{ $value | humanize }} offsets behind. Loads fail until it catches up."

      - alert: FrazilLoadsSlow
        expr: histogram_quantile(0.95, sum by (table, le) (rate(frazil_load_seconds_bucket[10m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than one load in twenty of {{ $labels.table }} takes over a second."

      - alert: FrazilUndecodedRows
        # The series moves between nodes with the table's lease, so it is joined up first.
        expr: max by (table) (frazil_undecoded_rows) > max by (table) (frazil_undecoded_rows offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} has new rows that were not decoded. Their _kafka_error says why."

      - alert: FrazilCacheMissing
        expr: |
          sum(rate(frazil_cache_reads_total{result="miss"}[30m])) / sum(rate(frazil_cache_reads_total[30m])) > 0.8
          and sum(rate(frazil_kafka_fetched_bytes_total{purpose="rebuild"}[30m])) > 20e6
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Most reads are rebuilt from Kafka. Consider --cache-size, --disk-cache-size or --kafka-fetch-rate."

      - alert: FrazilHistoryAtRisk
        # Records are saved by the time that they have used a quarter of the retention.
        expr: max by (table) (frazil_history_at_risk_ratio) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Records of {{ $labels.table }} are not saved, and have used {{ $value | humanizePercentage }} of Kafka's retention."

      - alert: FrazilHistoryLost
        expr: max by (table) (frazil_history_lost_offsets) > max by (table) (frazil_history_lost_offsets offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted records of {{ $labels.table }} before they were saved. `frazil table show` lists the gaps."
