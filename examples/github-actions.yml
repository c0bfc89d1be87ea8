# Copy to .github/workflows/memory.yml. It replays your own logs through your own middleware on each pull request.
#
#   logs/memory.jsonl      a fixed sample of your logs, with users' private text and any keys removed
#   my_agent:middleware    the module and name of the middleware that your application imports
#   memory-baseline.json   the summary.json of the same `memtrial run` command, on the code that you accept
#   memtrial-gate.toml     optional tolerances and limits, such as max_usd_cached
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
      - run: >-
          memtrial run --corpus logs/memory.jsonl --strategy buffer --strategy my_agent:middleware
          --reader none --out runs/gate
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
