# For promtool. Each rule is quiet while all is well, and then fires.
rule_files: [../../deploy/monitoring/rules.yaml]
evaluation_interval: 15s
tests:
  - interval: 15s
    input_series:
      - { series: 'up{job="fracas-a",instance="a"}', values: 1+0x10 0+0x20 }
    alert_rule_test:
      - { alertname: FracasDown, eval_time: 150s }
      - alertname: FracasDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: fracas-a, instance: a }
            exp_annotations: { summary: "a does not answer, so its cameras may be unwatched." }
  - interval: 15s
    input_series:
      - { series: 'up{job="fracas-a",instance="a"}', values: 1+0x10 stale }
    alert_rule_test:
      - { alertname: FracasNotScraped, eval_time: 150s }
      - alertname: FracasNotScraped
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Prometheus has no Fracas job, so none of these rules can fire." }
  - interval: 15s
    input_series:
      - { series: 'fracas_fleet_box_heard{box="a"}', values: 1+0x10 0+0x20 }
    alert_rule_test:
      - { alertname: FracasBoxSilent, eval_time: 150s }
      - alertname: FracasBoxSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, box: a }
            exp_annotations: { summary: "The fleet's console does not hear a." }
  - interval: 15s
    input_series:
      - { series: 'fracas_overloaded{instance="a"}', values: 0+0x30 }
      - { series: 'fracas_camera_watched{instance="a",camera="door"}', values: 1+0x10 stale }
    alert_rule_test:
      - { alertname: FracasNotWatching, eval_time: 150s }
      - alertname: FracasNotWatching
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "a runs, but has no camera or is still building its engine." }
  - interval: 15s
    input_series:
      - { series: 'fracas_camera_watched{instance="a",camera="door"}', values: 1+0x10 0+0x20 }
    alert_rule_test:
      - { alertname: FracasCameraUnwatched, eval_time: 150s }
      - alertname: FracasCameraUnwatched
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, camera: door }
            exp_annotations: { summary: "door on a is not being watched." }
  - interval: 15s
    input_series:
      - { series: 'fracas_notifications_waiting{instance="a",sink="phones"}', values: 0+0x10 3+0x20 }
    alert_rule_test:
      - { alertname: FracasAlertsStuck, eval_time: 150s }
      - alertname: FracasAlertsStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, sink: phones }
            exp_annotations: { summary: "Alerts from a are not reaching phones." }
  - interval: 15s
    input_series:
      - { series: 'fracas_audience{instance="a"}', values: 1+0x10 0+0x20 }
    alert_rule_test:
      - { alertname: FracasNobodyToTell, eval_time: 150s }
      - alertname: FracasNobodyToTell
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "a has no destination and no open console." }
  - interval: 15s
    input_series:
      - { series: 'fracas_problems{instance="a"}', values: 0+0x10 1+0x20 }
    alert_rule_test:
      - { alertname: FracasTrouble, eval_time: 150s }
      - alertname: FracasTrouble
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The console of a shows a problem with its disk, clock, settings or links." }
  - interval: 15s
    input_series:
      - { series: 'fracas_overloaded{instance="a"}', values: 0+0x10 1+0x20 }
    alert_rule_test:
      - { alertname: FracasOverloaded, eval_time: 150s }
      - alertname: FracasOverloaded
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "The cameras of a take turns, so short fights can be missed." }
  - interval: 15s
    input_series:
      - { series: 'process_start_time_seconds{job="fracas-a",instance="a"}', values: 1+0x5 2+0x5 3+0x5 4+0x20 }
    alert_rule_test:
      - { alertname: FracasRestarting, eval_time: 150s }
      - alertname: FracasRestarting
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: fracas-a, instance: a }
            exp_annotations: { summary: "a keeps restarting. See its log." }
  - interval: 15s
    input_series:
      - { series: 'fracas_storage_free_bytes{instance="a"}', values: 1000000000+0x10 1000+0x20 }
    alert_rule_test:
      - { alertname: FracasDiskLow, eval_time: 150s }
      - alertname: FracasDiskLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a has under 500 MB free for evidence." }
  - interval: 15s
    input_series:
      - { series: 'fracas_temperature_celsius{instance="a",sensor="GPU"}', values: 60+0x10 90+0x20 }
    alert_rule_test:
      - { alertname: FracasHot, eval_time: 150s }
      - alertname: FracasHot
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a is hot, and will slow down." }
  - interval: 15s
    input_series:
      - { series: 'fracas_calibration_void{instance="a",camera="door"}', values: 0+0x10 1+0x20 }
    alert_rule_test:
      - { alertname: FracasCalibrationVoid, eval_time: 150s }
      - alertname: FracasCalibrationVoid
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, camera: door }
            exp_annotations: { summary: "door on a needs calibrating again." }
  - interval: 15s
    input_series:
      - { series: 'fracas_notifications_dead_letters{instance="a",sink="hook"}', values: 0+0x10 1+0x20 }
    alert_rule_test:
      - { alertname: FracasAlertsRejected, eval_time: 150s }
      - alertname: FracasAlertsRejected
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, sink: hook }
            exp_annotations: { summary: "hook has rejected alerts from a. Retry them under System." }
  - interval: 15s
    input_series:
      - { series: 'fracas_camera_silenced{instance="a",camera="door",reason="muted"}', values: 1+0x30 }
      - { series: 'fracas_camera_silenced{instance="a",camera="yard",reason="muted"}', values: 0+0x10 1+0x20 }
    alert_rule_test:
      - { alertname: FracasAllMuted, eval_time: 150s }
      - alertname: FracasAllMuted
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "Every camera of a is muted." }
