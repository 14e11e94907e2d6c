# Prometheus alert rules for bioqd.  Name this file under rule_files in prometheus.yml.
groups:
  - name: bioqd
    rules:
      # Whatever the scrape job is called.  It ends a week after the daemon was last seen.
      - alert: BioqdDown
        expr: |
          max without (version) (max_over_time(bioqd_build_info[7d]))
            unless max without (version) (bioqd_build_info)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: bioqd on {{ $labels.instance }} does not answer, so its exports may be paused.

      - alert: BioqdDriveDown
        expr: bioqd_drive_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Drive {{ $labels.drive }} is missing, gone or stuck.
          description: bioqctl status on {{ $labels.instance }} says why.

      - alert: BioqdFlushFailed
        expr: bioqd_drive_flush_failed == 1
        labels:
          severity: critical
        annotations:
          summary: Drive {{ $labels.drive }} failed a flush, and may have lost writes.

      - alert: BioqdDriveMayBeFailing
        expr: bioqd_drive_flagged == 1
        labels:
          severity: warning
        annotations:
          summary: "Drive {{ $labels.drive }} may be failing: {{ $labels.reason }}."
          description: See bioqctl status and smartctl on {{ $labels.instance }}.

      # The kernel's NBD client gives up on a request after 30 s.
      - alert: BioqdRequestStalled
        expr: bioqd_export_oldest_request_seconds > 20
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Requests of export {{ $labels.export }} wait longer than 20 s.

      # An export with a stream alone has no misses: the target is for other requests.
      - alert: BioqdLatencyTargetMissed
        expr: |
          sum without (op) (rate(bioqd_request_target_misses_total[10m]))
            > 0.1 * sum without (op) (rate(bioqd_requests_total[10m]))
        for: 30m
        labels:
          severity: info
        annotations:
          summary: Over a tenth of the requests of export {{ $labels.export }} miss latency_target.
          description: bioqctl slow --scattered on {{ $labels.instance }} says what they wait for.
