# The tests that apply on Windows, macOS and Arm. `.ci/run` covers Linux on x86-64.
name: Other systems

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      ORT_DISABLE_TELEMETRY: "1"
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install ".[test,cluster]"
      - name: A few whole searches
        run: python -m pytest tests/systems
      # Most of the rest name slowdowns that only the x86-64 wheels have.
      - name: The other tests
        run: >-
          python -m pytest --numprocesses=auto --ignore=tests/systems
          -m "not heavy ${{ runner.arch != 'X64' && 'and not wheels' || '' }}"
