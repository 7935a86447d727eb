#!/usr/bin/env bash
# Runs a wheel as an x86-64 CPU without AVX and as one with AVX2 alone, and compares its answers
# with this CPU's. Needs qemu-user.
#   scripts/old_cpus.sh "$PWD"/dist/knnfast-*.whl
source "$(dirname "$0")/common.sh"

python3 -m venv "$work/venv"
python=$work/venv/bin/python
"$python" -m pip install -q "$1"
"$python" scripts/digests.py >"$work/native"

check() {
  step "$1"
  # A kernel of OpenBLAS that was chosen for this CPU may not run on the emulated one.
  env -u OPENBLAS_CORETYPE qemu-x86_64 -cpu "$1" "$python" scripts/digests.py 2>"$work/log" |
    diff "$work/native" - || { cat "$work/log"; exit 1; }
  grep "^$2," "$work/log"
}
check Nehalem portable
check Haswell avx2
echo "The answers are the same."
