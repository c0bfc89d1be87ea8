# Copy to .github/workflows/memory.yml. Make the baseline with the same `memtrial run` command.
name: Memory gate

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/huggingface
            ~/.cache/memtrial
          key: memtrial-${{ hashFiles('requirements.txt') }}
      # requirements.txt names memtrial by its git URL, pinned to a commit.
      - run: pip install -r requirements.txt
      - run: memtrial run --strategy buffer --strategy fusion --budget 1000 --out runs/gate
      - run: >-
          memtrial gate runs/gate --baseline memory-baseline.json
          --markdown "$GITHUB_STEP_SUMMARY" --junit runs/gate/junit.xml
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: memory-gate
          path: |
            runs/gate/summary.json
            runs/gate/junit.xml
