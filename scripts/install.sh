#!/usr/bin/env bash
# Installs an sdist, a wheel or a git+file:// URL in a new environment, and runs the demo there
# with NumPy alone. Later arguments go to pip. PYTHON names the interpreter.
#   scripts/install.sh "$PWD"/dist/knnfast-*.whl numpy==1.26.1
source "$(dirname "$0")/common.sh"

cd "$work"
"${PYTHON:-python3}" -m venv venv
venv/bin/python -m pip install -q "$@"
installed=$(venv/bin/python -m pip freeze | grep -oE '^[A-Za-z0-9_.-]+' | xargs)
if [[ $installed != "knnfast numpy" ]]; then
  echo "expected knnfast and numpy alone, but found: $installed" >&2
  exit 1
fi
venv/bin/knnfast info
venv/bin/knnfast demo
