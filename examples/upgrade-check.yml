# Copy this to .github/workflows/. Every week, and on request, it checks whether the newest ONNX Runtime
# runs your program as well as the one that you have pinned.
name: ONNX Runtime upgrade

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - name: Install your program's packages, and ort-bisect apart from them
        env:
          # A repository variable: a wheel's path or URL, or git+URL@COMMIT.
          ORT_BISECT_SOURCE: ${{ vars.ORT_BISECT_SOURCE }}
        run: |
          python -m venv .venv
          .venv/bin/pip install -r requirements.txt
          pipx install "$ORT_BISECT_SOURCE"
      - uses: actions/cache/restore@v4
        id: cache
        with:
          # Only the wheels from the index: the rest may hold your own code and the addresses of your packages.
          path: ~/.cache/ort-bisect/downloads
          # A cache entry is never updated, so each run saves a new one and starts from the last.
          key: ort-bisect-${{ runner.os }}-${{ hashFiles('requirements.txt') }}-${{ github.run_id }}
          restore-keys: ort-bisect-${{ runner.os }}-${{ hashFiles('requirements.txt') }}-
      - name: Compare
        # --fail-on takes speed, outputs or both.
        run: ort-bisect compare installed latest --packages-from .venv --fail-on both --max-time 20m -- python app.py
      - name: Save the cache, also when the comparison fails
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: ~/.cache/ort-bisect/downloads
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - name: Post the report to the job's summary
        if: ${{ !cancelled() && hashFiles('ort-bisect.db') != '' }}
        run: |
          ort-bisect report summary.md
          sed '/^### To reproduce/,$d' summary.md >> "$GITHUB_STEP_SUMMARY"
