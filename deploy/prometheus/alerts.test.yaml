rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="gfxfarm", instance="a"}', values: 1+0x9 0+0x60}
      - {series: 'up{job="gfxfarm", instance="b"}', values: 1+0x29 0+0x40}
      - {series: 'gfxfarm_open_suites{target="gfx1250", state="stalled"}', values: 1+0x70}
      - {series: 'gfxfarm_open_suites{target="gfx1100", state="queued"}', values: 1+0x70}
      - {series: 'gfxfarm_quarantine_strikes{device="a/0"}', values: 4+0x70}
      - {series: 'gfxfarm_quarantine_strikes{device="b/0"}', values: 1+0x70}
      - {series: 'gfxfarm_devices{arch="gfx1151", os="windows", state="idle"}', values: 0+0x70}
      - {series: 'gfxfarm_devices{arch="gfx1151", os="windows", state="offline"}', values: 2+0x70}
      - {series: 'gfxfarm_devices{arch="gfx1100", os="linux", state="idle"}', values: 0+0x70}
      - {series: 'gfxfarm_devices{arch="gfx1100", os="linux", state="busy"}', values: 1+0x70}
      - {series: 'gfxfarm_last_run_verdict{exported_job="nightly", verdict="inconclusive"}', values: 1+0x70}
      - {series: 'gfxfarm_last_run_verdict{exported_job="gate", verdict="inconclusive"}', values: 0+0x70}
      - {series: 'gfxfarm_last_gate_verdict{exported_job="release", verdict="inconclusive"}', values: 1+0x70}
      - {series: 'gfxfarm_last_slot_missed{schedule="nightly"}', values: 1+0x70}
      - {series: 'gfxfarm_last_slot_missed{schedule="weekly"}', values: 0+0x70}
    alert_rule_test:
      - {eval_time: 25m, alertname: GfxfarmDown}
      - eval_time: 40m
        alertname: GfxfarmDown
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: {summary: No controller answers.}}
      - eval_time: 20m
        alertname: GfxfarmWorkStalled
        exp_alerts:
          - exp_labels: {severity: warning, target: gfx1250}
            exp_annotations: {summary: No usable device can take the work for gfx1250.}
      - eval_time: 1m
        alertname: GfxfarmDeviceStaysSick
        exp_alerts:
          - exp_labels: {severity: warning, device: a/0}
            exp_annotations: {summary: a/0 has been quarantined 4 times in a row.}
      - eval_time: 65m
        alertname: GfxfarmArchitectureOut
        exp_alerts:
          - exp_labels: {severity: warning, arch: gfx1151, os: windows}
            exp_annotations: {summary: No gfx1151 device on windows is usable.}
      - eval_time: 1m
        alertname: GfxfarmRunInconclusive
        exp_alerts:
          - exp_labels: {severity: warning, exported_job: nightly}
            exp_annotations: {summary: The last run of nightly could not tell whether the build works.}
          - exp_labels: {severity: warning, exported_job: release}
            exp_annotations: {summary: The last run of release could not tell whether the build works.}
      - eval_time: 1m
        alertname: GfxfarmSlotMissed
        exp_alerts:
          - exp_labels: {severity: warning, schedule: nightly}
            exp_annotations: {summary: The schedule nightly did not test all that it should have.}
