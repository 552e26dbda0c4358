# The gate for new Navi databases: candidates are staged over an unchanged build and checked on every pool.
#
#   gfxfarm submit jobs/examples/navi-databases.yaml --build therock.tar.gz --set candidates=DIR --wait
#   gfxfarm db prune DIR --out cleaned --from RUN --keep wrong_workspace
#
# DIR is relative to this file.
name: navi-databases
vars: {candidates: databases}
targets: [gfx110X, gfx1151, gfx120X]
suites:
  - name: structure
    kind: dbsync
    path: ${candidates}
  - name: library
    kind: dbsync
    needs: [structure]
    require: code
    path: ${candidates}
    checks: [library, lookup]
  - name: winners
    kind: dbsync
    needs: [library]
    path: ${candidates}
    checks: [lookup]
    sample: 9
    exhaustive: true
    timeouts: {case: 1h}
