# Runs what needs no Linux on macOS and Windows. `make test` is the whole suite, for Linux.
name: macOS and Windows
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: macos-15, programs: .venv/bin }
          - { system: windows-2025, programs: .venv/Scripts }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      PROGRAMS: ${{ matrix.programs }}
      DRIFTLOOP_GPU_LAYERS: "0" # a runner's virtual GPU is slower than its CPU
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python install.py --extras dev
      - run: '"$PROGRAMS/driftloop" doctor'
      - run: '"$PROGRAMS/python" -m pytest -m "not slow" tests/sandbox tests/experiments/cycle/test_wasm_studies.py'
      - run: '"$PROGRAMS/driftloop" run --limit 4 --questions --out run.jsonl'
      - run: '"$PROGRAMS/driftloop" report run.jsonl'
      - run: '"$PROGRAMS/driftloop" tasks tests/cases/shop/shop --out tasks.jsonl'
