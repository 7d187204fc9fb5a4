name: Tests
on:
  push:
    branches: [main]
  pull_request:

jobs:
  test:
    runs-on: ubuntu-latest
    env:
      FIP_DATA_HOME: ${{ github.workspace }}/../data
      TORCH: torch --index-url https://download.pytorch.org/whl/cpu
      OLDEST_TORCH: torch==2.6 --index-url https://download.pytorch.org/whl/cpu
      PINS: triton==3.6.0 distributed ray==2.61.0
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make .venv/installed-dev
      - name: Fetch the real data sets
        run: .venv/bin/python -c "from fip_nb.datasets import *; load_sachs(); load_light_tunnel(); load_light_tunnel(experiment='red')"
      - run: make test-all test-tritons test-wheel test-oldest TRITONS=3.9.0

  # The contributing page's commands, with the newest packages and no Triton.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, python: .venv/bin/python }
          - { os: windows-latest, python: .venv\Scripts\python }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m venv .venv
      - run: ${{ matrix.python }} -m pip install --editable ".[dev]"
      - run: ${{ matrix.python }} -m fip_nb.demo
      - run: ${{ matrix.python }} tools/check.py
