# Causes a hang and a crash on purpose. Each is retried on the other agent, and nothing else runs twice.
#
#   gfxfarm run jobs/examples/drill.yaml --cpu-agents 2
#
# Without --cpu-agents, the hang is a real kernel on this machine's GPU, which ends by itself within 30 s.
name: drill
timeouts: {case: 5s}
suites:
  - name: convolutions
    kind: conv
    runner: builtin
    cases: convolutions.txt
    drill:
      - {fault: stall, case: "3-32-32-7x7-*-F"}
      - {fault: crash, case: "5-19-11-4x2-*-F"}
