#!/usr/bin/env bash
# Install memtrial outside the checkout, from a wheel and from a git URL, and try `run` and `audit` in each.
# The light install comes first, with only its own dependencies. `check_install.sh light` stops after it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
# Imports are timed as an application has them, from bytecode.
unset PYTHONDONTWRITEBYTECODE

install_into() {
    rm -rf "$1"
    "$root/.venv/bin/python" -m venv --without-pip "$1"
    "$root/.venv/bin/python" "$root/scripts/uv_install.py" --quiet --python "$1/bin/python" "${@:2}"
}

install_into light --constraint "$root/constraints.txt" "git+file://$root#subdirectory=light"
HF_HOME="$scratch/no-models" HF_HUB_OFFLINE=1 light/bin/python "$root/scripts/check_light.py" --no-models
light/bin/python "$root/scripts/check_light.py"
if [ "${1:-}" = light ]; then exit; fi

git clone --quiet "$root" source
"$root/.venv/bin/python" -m pip wheel --quiet --no-deps --wheel-dir dist ./source
libraries=$("$root/.venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

for origin in "$scratch"/dist/*.whl "git+file://$root"; do
    install_into env --no-deps "$origin"
    # The checkout lends its dependencies, but not its editable memtrial, which only a .pth file reaches.
    echo "$libraries" >"$(env/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/lent.pth"
    env/bin/python -c 'import memtrial, sys; assert memtrial.__file__.startswith(sys.prefix), memtrial.__file__'
    env/bin/memtrial run --limit 1 --reader none --timed 0 --fresh | grep 'Evidence recall'
    env/bin/memtrial audit --corpus coding --limit 2 | grep 'Recommended'
done
# The reader is slow to load, so only one install times a request, and a short one.
env/bin/memtrial run --limit 1 --timed 1 --strategy none --strategy window --before none --after window | grep 'TTFT p50'
