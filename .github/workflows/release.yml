name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  archive:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl, os: linux, arch: amd64}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl, os: linux, arch: arm64}
          - {runner: macos-15, target: x86_64-apple-darwin, os: darwin, arch: amd64}
          - {runner: macos-15, target: aarch64-apple-darwin, os: darwin, arch: arm64}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc, os: windows, arch: amd64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: The tag names the version
        run: test "$GITHUB_REF_NAME" = "$(.release/version)"
      - if: matrix.os == 'linux'
        run: sudo apt-get update && sudo apt-get install --yes musl-tools
      - run: rustup update stable && rustup target add ${{ matrix.target }}
      - run: cargo build --release --locked --package kubectl-tend --target ${{ matrix.target }}
      - run: .release/archive target/${{ matrix.target }}/release ${{ matrix.os }} ${{ matrix.arch }} dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*

  publish:
    needs: [test, archive]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: .release/krew-manifest dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" >dist/tend.yaml
      - run: helm package charts/tend --destination dist
      - run: .release/notes >notes.md
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file notes.md
        env:
          GH_TOKEN: ${{ github.token }}
