# rocBLAS's 600,000 tests on gfx90c, spread over however many such machines the farm has.
#
#   gfxfarm submit jobs/examples/rocblas-gfx90c.yaml --build therock.tar.gz --set 'filter=*nightly*' --wait
name: rocblas-gfx90c
vars: {filter: "*pre_checkin*:*quick*", exe: ""}
targets:
  - gfx90c/linux
  - {arch: gfx90c, os: windows, required: false, vars: {exe: .exe}}
timeouts: {startup: 10m}    # each start parses the test data for minutes
suites:
  - name: rocblas
    kind: gtest
    flavor: rocblas
    require: code
    program: ${build}/bin/rocblas-test${exe}
    filter: ${filter}-*known_bug*
