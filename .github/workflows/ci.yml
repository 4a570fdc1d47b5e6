name: CI
on:
  pull_request:
  push:
    branches: [main]
  # Every night, and on demand, with the slow tests.
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # Debian, and root with its own namespaces, for the rig.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    timeout-minutes: 240
    env:
      SLOW: ${{ (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') && '--slow' || '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: |
          apt-get update && apt-get install -y --no-install-recommends python3-venv
          rustup component add clippy rustfmt
          git config --global --add safe.directory "$PWD"
      - uses: Swatinem/rust-cache@v2
        with:
          key: test${{ env.SLOW }}-${{ hashFiles('harness/install.py', 'harness/requirements.txt', 'harness/cdk/package-lock.json') }}
          cache-directories: |
            .tools/cdk
            .tools/conda
            .tools/node
            .tools/venv
      - run: scripts/test ${SLOW:+"$SLOW"}

  other-systems:
    strategy:
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal
      - uses: Swatinem/rust-cache@v2
      - run: cargo run --locked -- --version
