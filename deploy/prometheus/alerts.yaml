# Every controller of a farm reports the same figures, hence `max`.
groups:
  - name: gfxfarm
    rules:
      - alert: GfxfarmDown
        expr: absent(up{job="gfxfarm"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller answers.

      - alert: GfxfarmWorkStalled
        expr: max by (target) (gfxfarm_open_suites{state="stalled"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No usable device can take the work for {{ $labels.target }}.

      - alert: GfxfarmDeviceStaysSick
        expr: max by (device) (gfxfarm_quarantine_strikes) >= 4
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} has been quarantined {{ $value }} times in a row."

      - alert: GfxfarmArchitectureOut
        expr: sum by (arch, os) (max by (arch, os, state) (gfxfarm_devices{state=~"idle|busy|probing"})) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No {{ $labels.arch }} device on {{ $labels.os }} is usable.

      # Prometheus renames the metric's own `job` label. A failure is the build's; this is the farm's.
      - alert: GfxfarmRunInconclusive
        expr: >-
          max by (exported_job) (gfxfarm_last_run_verdict{verdict="inconclusive"}) == 1
          or max by (exported_job) (gfxfarm_last_gate_verdict{verdict="inconclusive"}) == 1
        labels: {severity: warning}
        annotations:
          summary: The last run of {{ $labels.exported_job }} could not tell whether the build works.

      - alert: GfxfarmSlotMissed
        expr: max by (schedule) (gfxfarm_last_slot_missed) == 1
        labels: {severity: warning}
        annotations:
          summary: The schedule {{ $labels.schedule }} did not test all that it should have.
