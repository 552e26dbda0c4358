# `gfxfarm run` as the test step of a job on a self-hosted GPU runner. There is no service to host, and no matrix
# of shards: the run spreads over the runner's GPUs, and a hang costs one case.
name: Test MIOpen
on:
  workflow_call:
    inputs:
      build:
        description: The URL of a TheRock tarball with tests
        type: string
        required: true
jobs:
  test:
    runs-on: [self-hosted, gfx1201]    # with gfxfarm on its PATH
    steps:
      - uses: actions/checkout@v4
      - name: Test
        env:
          BUILD: ${{ inputs.build }}
        # The state outlives the job, so that later runs know how long each case usually takes.
        # With exec, a cancelled job's signal reaches gfxfarm, which then ends every test process.
        run: >-
          exec gfxfarm run jobs/examples/github-actions/job.yaml --build "$BUILD"
          --state "$RUNNER_TOOL_CACHE/gfxfarm" --junit junit.xml --json report.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results
          path: |
            junit.xml
            report.json
