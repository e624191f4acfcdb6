# Runs every check except the node lab, which needs root on a machine with cgroup v1.
name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # .ci/run installs Debian's packages. The init process reaps what the tests kill.
    container:
      image: golang:1.26-bookworm
      options: --init
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v5
        with:
          # The stricter lint rules apply to the lines that changed after a certain commit.
          fetch-depth: 0
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache
            /go/pkg/mod
          key: checks-${{ hashFiles('go.sum', 'tools/go.sum', '.ci/run') }}
      - run: .ci/run --without-node-lab
