#!/usr/bin/env bash
# Install memtrial outside the checkout, from a wheel and from a git URL, and run it from each.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "$root" source
"$root/.venv/bin/python" -m pip wheel --quiet --no-deps --wheel-dir dist ./source
libraries=$("$root/.venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

for origin in "$scratch"/dist/*.whl "git+file://$root"; do
    rm -rf env
    "$root/.venv/bin/python" -m venv env
    env/bin/pip install --quiet --no-deps "$origin"
    # The checkout lends its dependencies, but not its editable memtrial, which only a .pth file reaches.
    echo "$libraries" >"$(env/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/lent.pth"
    env/bin/python -c 'import memtrial, sys; assert memtrial.__file__.startswith(sys.prefix), memtrial.__file__'
    env/bin/memtrial run --limit 1 --timed 1 --fresh | grep 'TTFT p50'
done
