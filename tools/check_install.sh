#!/usr/bin/env bash
# Install the last commit into a clean environment outside the checkout, and run the demo there.
# Usage: tools/check_install.sh wheel|git [PYTHON]. The default is the Python of `make install`.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${2:-$checkout/.venv/bin/python}" -m venv env
source="git+file://$checkout"
if [ "$1" = wheel ]; then
    env/bin/pip wheel --quiet --no-deps "$source"
    source=$(ls dynacam-*.whl)
fi
env/bin/pip install --quiet "$source"
env/bin/python --version
DYNACAM_CACHE=$scratch/cache HF_HOME=$scratch/hub env/bin/dynacam demo 2>&1 | tee said
# An error in a thread, or at exit, leaves the status at 0.
if grep --quiet Traceback said; then exit 1; fi
