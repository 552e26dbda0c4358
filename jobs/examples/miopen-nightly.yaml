# MIOpen's nightly on RDNA, with each family's own tarball (the one with tests) and the build's own test selection.
#
#   gfxfarm submit jobs/examples/miopen-nightly.yaml --set tarballs=URL --set version=7.13.0a20260430 --wait
name: miopen-nightly
vars:
  tarballs: /srv/therock    # a directory or a URL
  version: latest
  category: comprehensive
  exe: ""
targets:
  - {arch: gfx110X, os: linux, build: "${tarballs}/therock-dist-linux-gfx110X-all-tests-${version}.tar.gz"}
  - {arch: gfx120X, os: linux, build: "${tarballs}/therock-dist-linux-gfx120X-all-tests-${version}.tar.gz"}
  - {arch: gfx1151, os: linux, build: "${tarballs}/therock-dist-linux-gfx1151-tests-${version}.tar.gz"}
  - arch: gfx1151
    os: windows
    build: ${tarballs}/therock-dist-windows-gfx1151-tests-${version}.tar.gz
    vars: {exe: .exe}
timeouts: {case: 30m, run: 8h}
suites:
  - name: sanity
    kind: command
    require: code
    timeouts: {case: 2m}
    cases:
      version: ["${build}/bin/MIOpenDriver${exe}", --version]
  - name: miopen
    kind: gtest
    needs: [sanity]
    ctest: ${build}/bin/MIOpen
    category: ${category}
  - name: convolutions
    kind: conv
    needs: [sanity]
    runner: miopen
    cases: convolutions.txt
  - name: databases
    kind: dbsync
    needs: [sanity]
    checks: [structure, library, lookup]
