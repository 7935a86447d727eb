#!/usr/bin/env bash
# Checks each way to install the last commit. The first Python builds the wheel, and runs it with
# the oldest NumPy; the second installs the sdist, and any others install from git.
#   scripts/pythons.sh python3.11 python3.12 python3.13
source "$(dirname "$0")/common.sh"
oldest_numpy=$(grep -oE 'numpy>=[0-9.]+' pyproject.toml | tr '>' '=')
most_bytes=5000000

step "$1: wheel, with $oldest_numpy"
"$1" -m venv "$work/venv"
"$work/venv/bin/python" -m pip install -q build
git clone -q . "$work/clone"
"$work/venv/bin/python" -m build --quiet --outdir "$work/dist" "$work/clone"
bytes=$(cat "$work"/dist/*.whl | wc -c)
echo "The wheel has $bytes bytes."
((bytes < most_bytes))
PYTHON=$1 bash scripts/install.sh "$work"/dist/*.whl "$oldest_numpy"

step "$2: sdist"
PYTHON=$2 bash scripts/install.sh "$work"/dist/*.tar.gz

for python in "${@:3}"; do
  step "$python: git"
  PYTHON=$python bash scripts/install.sh "git+file://$work/clone"
done
