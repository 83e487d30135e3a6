name: Release

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
      - run: .ci/run

  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v7
        with:
          name: dist-sdist
          path: dist/*.tar.gz

  # Built from the sdist, which shows that it is whole.
  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist-sdist
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install "cibuildwheel>=4,<5"
      - run: cibuildwheel --output-dir dist ./*.tar.gz
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.os }}
          path: dist/*.whl

  # Microsoft's compiler has no vector extensions, so zig builds this wheel on Linux.
  windows-wheel:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: |
          apt-get update
          apt-get install --yes --no-install-recommends bzip2 ca-certificates git python3-dev \
            python3-venv wine wine64
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: |
          git config --global --add safe.directory "$PWD"
          python3 -m venv .venv && source .venv/bin/activate
          source .ci/variant.sh
          requirements dev cross | xargs pip install
          .ci/portability windows
      - uses: actions/upload-artifact@v7
        with:
          name: dist-windows
          path: dist/*.whl

  # Each platform installs its wheel as users do.
  try:
    needs: [wheels, windows-wheel]
    if: ${{ !cancelled() }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
        python: ["3.11", "3.12", "3.13", "3.14", "3.15"]
    runs-on: ${{ matrix.os }}
    env:
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - id: install
        run: |
          rm -r fastmlp src_c
          pip install --no-index --no-deps --only-binary :all: --find-links dist fastmlp
          pip install --only-binary :all: "fastmlp[test]"
          python -c "import fastmlp; fastmlp.show_config()"
      - run: python -m pytest -m "not slow"
      - name: Race scikit-learn
        if: ${{ !cancelled() && steps.install.outcome == 'success' && matrix.python == '3.14' }}
        run: >
          python -m benchmarks.compare training --peers sklearn --repeats 2
          --workloads mnist-adam letter diamonds digits-lbfgs | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Measure and simulate more cores
        if: ${{ !cancelled() && steps.install.outcome == 'success' && matrix.python == '3.14' }}
        continue-on-error: true # a shared machine's noise can miss the targets
        run: python -m benchmarks.compare scaling | tee -a "$GITHUB_STEP_SUMMARY"
