# Publishes a release only if the farm's gate accepts the build. The runner needs gfxfarm on its PATH, and no GPU.
# release.yaml is your job, at the root of the repository; its targets name no build of their own.
name: Release
on:
  workflow_dispatch:
    inputs:
      build:
        description: The tarball's URL, followed by "#sha256=" and its digest, so that what is tested is what ships
        required: true
      tag:
        description: The release's tag
        required: true
permissions: {}
jobs:
  gate:
    runs-on: [self-hosted, linux]
    timeout-minutes: 420
    permissions: {contents: read}
    env:
      GFXFARM_URL: ${{ vars.GFXFARM_URL }}
      GFXFARM_TOKEN: ${{ secrets.GFXFARM_SUBMIT_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - name: Submit
        env:
          BUILD: ${{ inputs.build }}
        run: |
          run=$(gfxfarm submit release.yaml --build "$BUILD")
          echo "RUN=$run" >>"$GITHUB_ENV"
      # The gate judges the run: a failure that is a known issue does not stop a release.
      - name: Wait
        continue-on-error: true
        run: gfxfarm report "$RUN" --wait --junit junit.xml
      - name: Gate
        run: gfxfarm gate "$RUN" --wait --markdown "$GITHUB_STEP_SUMMARY"
      - name: Free the farm
        if: cancelled() && env.RUN != ''
        run: gfxfarm cancel "$RUN"
      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: results, path: junit.xml}

  publish:
    needs: gate
    runs-on: ubuntu-latest
    permissions: {contents: write}
    env:
      GH_TOKEN: ${{ github.token }}
      BUILD: ${{ inputs.build }}
      TAG: ${{ inputs.tag }}
    steps:
      - run: gh release create "$TAG" --repo "$GITHUB_REPOSITORY" --target "$GITHUB_SHA" --notes "$BUILD"
