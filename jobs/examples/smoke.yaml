# Verified convolutions and a database check. It needs no build, and runs on the CPU if there is no GPU.
#
#   gfxfarm run jobs/examples/smoke.yaml
name: smoke
suites:
  - name: convolutions
    kind: conv
    runner: builtin
    cases: convolutions.txt
  - name: databases
    kind: dbsync
    path: databases
