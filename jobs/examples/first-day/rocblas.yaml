# A few seconds of rocBLAS's tests, on whichever of this machine's cards the build is for.
#
#   gfxfarm run jobs/examples/first-day/rocblas.yaml --build therock.tar.gz
name: first-day-rocblas
suites:
  - name: rocblas
    kind: gtest
    flavor: rocblas
    require: code
    program: ${build}/bin/rocblas-test
    filter: "*quick*_scal_f32*-*known_bug*"
    timeouts: {startup: 10m}
