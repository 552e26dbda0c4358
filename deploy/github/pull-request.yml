# Tests each pull request's build on the farm, and comments with the gate's decision. The runner needs gfxfarm on its PATH, and no GPU.
#
# A pull request from a fork gets no secrets, so this runs after your own workflow "Build", which uploads the tarball as the
# artifact "build". It takes the job from the default branch, and runs nothing of the pull request's on this runner.
name: Farm
on:
  workflow_run:
    workflows: [Build]
    types: [completed]
permissions: {}
concurrency:
  group: farm-${{ github.event.workflow_run.head_repository.full_name }}-${{ github.event.workflow_run.head_branch }}
  cancel-in-progress: true
jobs:
  gate:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion == 'success'
    runs-on: [self-hosted, linux]
    timeout-minutes: 120
    permissions: {actions: read, contents: read, pull-requests: write, statuses: write}
    env:
      GFXFARM_URL: ${{ vars.GFXFARM_URL }}
      GFXFARM_TOKEN: ${{ secrets.GFXFARM_CHANGE_TOKEN }} # gfxfarm token create --role change
      GH_TOKEN: ${{ github.token }}
      COMMIT: ${{ github.event.workflow_run.head_sha }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with:
          name: build
          path: ${{ runner.temp }}/build
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      # The event names no pull request if it came from a fork.
      - name: Find the pull request
        env:
          HEAD: ${{ github.event.workflow_run.head_repository.owner.login }}:${{ github.event.workflow_run.head_branch }}
        run: |
          number=$(gh api --method GET "repos/$GITHUB_REPOSITORY/pulls" -f head="$HEAD" --jq '.[0].number // empty')
          echo "NUMBER=${number:?the pull request is no longer open}" >>"$GITHUB_ENV"
      - name: Submit
        run: |
          run=$(gfxfarm submit nightly.yaml --build "$RUNNER_TEMP/build/dist.tar.gz" \
            --change "$GITHUB_REPOSITORY#$NUMBER" --commit "$COMMIT" --case 'Smoke/*')
          echo "RUN=$run" >>"$GITHUB_ENV"
      - name: Gate
        run: gfxfarm gate "$RUN" --baseline main --wait --markdown "$RUNNER_TEMP/comment.md"
      - name: Tell the pull request
        if: ${{ !cancelled() && env.NUMBER != '' }}
        env:
          STATE: ${{ job.status }}
        run: |
          gh api "repos/$GITHUB_REPOSITORY/statuses/$COMMIT" -f state="$STATE" -f context=gfxfarm \
            -f target_url="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          if [ -s "$RUNNER_TEMP/comment.md" ]; then
            gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file "$RUNNER_TEMP/comment.md" --edit-last --create-if-none
          fi
      - name: Free the farm
        if: cancelled() && env.RUN != ''
        run: gfxfarm cancel "$RUN"
