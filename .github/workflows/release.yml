# Publishes gfxfarm's own files for each tag such as v0.2.0.
name: Release
on:
  push:
    tags: ["v*"]
permissions: {}
jobs:
  build:
    runs-on: ubuntu-24.04
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: sudo apt-get update -q && sudo apt-get install -qy --no-install-recommends gcc-mingw-w64-x86-64
      - run: rustup toolchain install 1.95 --profile minimal --target x86_64-pc-windows-gnu && rustup override set 1.95
      - run: deploy/release dist
      - name: Check that the tag is the version
        run: test "$(dist/gfxfarm-linux-x86_64 --version)" = "gfxfarm ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with: {name: dist, path: dist}

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions: {contents: write}
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with: {name: dist, path: dist}
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
