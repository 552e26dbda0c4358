# Is Composable Kernel there on RDNA, does it give right answers, and what does it gain?
#
#   gfxfarm submit jobs/examples/ck-on-rdna.yaml --build therock.tar.gz --wait --all-cases --json ck.json
name: ck-on-rdna
targets: [gfx110X, gfx115X, gfx120X]
suites:
  # A build without the plugin fails here in seconds, where MIOpen itself would only warn.
  - name: ck
    kind: conv
    runner: miopen
    require: [code, ck]
    cases: convolutions.txt
    types: [fp16, bf16]
    include: ["*-NHWC-*"]
  - name: speed
    kind: conv
    needs: [ck]
    runner: miopen
    cases: convolutions.txt
    types: [fp16, bf16]
    variants:
      ck-on: {}
      ck-off:
        env: {MIOPEN_DEBUG_CONV_IMPLICIT_GEMM: "0"}    # every implicit GEMM solver, CK's among them
