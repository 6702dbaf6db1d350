# These watch Fracas itself. Fights go by its own alerts, which do not wait for a scrape.
groups:
  - name: fracas
    rules:
      - alert: FracasDown
        expr: up{job=~"fracas.*"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its cameras may be unwatched."
      - alert: FracasNotScraped
        expr: absent(up{job=~"fracas.*"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus has no Fracas job, so none of these rules can fire."
      - alert: FracasBoxSilent
        expr: fracas_fleet_box_heard == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The fleet's console does not hear {{ $labels.box }}."
      - alert: FracasNotWatching
        expr: fracas_overloaded unless on (instance) fracas_camera_watched
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} runs, but has no camera or is still building its engine."
      - alert: FracasCameraUnwatched
        expr: avg_over_time(fracas_camera_watched[2m]) < 0.5
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.camera }} on {{ $labels.instance }} is not being watched."
      - alert: FracasAlertsStuck
        expr: fracas_notifications_waiting > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Alerts from {{ $labels.instance }} are not reaching {{ $labels.sink }}."
      - alert: FracasAlertsRejected
        expr: fracas_notifications_dead_letters > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.sink }} has rejected alerts from {{ $labels.instance }}. Retry them under System."
      - alert: FracasAllMuted
        expr: min by (instance) (fracas_camera_silenced{reason="muted"}) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Every camera of {{ $labels.instance }} is muted."
      - alert: FracasNobodyToTell
        expr: fracas_audience == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no destination and no open console."
      - alert: FracasTrouble
        expr: fracas_problems > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The console of {{ $labels.instance }} shows a problem with its disk, clock, settings or links."
      - alert: FracasOverloaded
        expr: fracas_overloaded == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The cameras of {{ $labels.instance }} take turns, so short fights can be missed."
      - alert: FracasRestarting
        expr: changes(process_start_time_seconds{job=~"fracas.*"}[15m]) > 2
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. See its log."
      - alert: FracasDiskLow
        expr: fracas_storage_free_bytes < 5e8
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has under 500 MB free for evidence."
      - alert: FracasHot
        expr: max by (instance) (fracas_temperature_celsius) > 85
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is hot, and will slow down."
      - alert: FracasCalibrationVoid
        expr: fracas_calibration_void == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.camera }} on {{ $labels.instance }} needs calibrating again."
