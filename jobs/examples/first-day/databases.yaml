# The build's own MIOpen database for each of this machine's cards.
#
#   gfxfarm run jobs/examples/first-day/databases.yaml --build therock.tar.gz
name: first-day-databases
suites:
  - name: databases
    kind: dbsync
    require: database
    checks: [library, lookup]
    sample: 3
