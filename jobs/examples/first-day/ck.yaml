# One convolution through Composable Kernel, on whichever of this machine's cards the build is for.
#
#   gfxfarm run jobs/examples/first-day/ck.yaml --build therock.tar.gz
name: first-day-ck
suites:
  - name: ck
    kind: conv
    runner: miopen
    require: [code, ck]
    cases: convolutions.txt
