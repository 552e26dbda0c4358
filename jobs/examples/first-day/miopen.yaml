# MIOpen's quick tests and one convolution, on whichever of this machine's cards the build is for.
#
#   gfxfarm run jobs/examples/first-day/miopen.yaml --build therock.tar.gz
name: first-day-miopen
suites:
  - name: miopen
    kind: gtest
    require: code
    ctest: ${build}/bin/MIOpen
    category: quick
  - name: convolutions
    kind: conv
    runner: miopen
    cases: convolutions.txt
