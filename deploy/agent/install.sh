#!/bin/sh
# Installs the agent alone, from this checkout, into a new virtual environment. It needs Python 3.11 or later.
set -eu
target=${1:-/opt/roadwatch}
source=$(cd "$(dirname "$0")/../.." && pwd)

"${PYTHON:-python3}" -m venv "$target"
"$target/bin/pip" install --quiet --constraint "$source/constraints.txt" \
    --requirement "$source/deploy/agent/requirements.txt"
"$target/bin/pip" install --quiet --no-deps "$source"
echo "Installed $target/bin/roadwatch"
