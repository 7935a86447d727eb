#!/usr/bin/env bash
# Runs the checkout's build under Valgrind, and fails on a use of memory that was never written,
# which AddressSanitizer does not see. Valgrind has no AVX-512, so this checks the other builds of
# each kernel. Needs Linux and the `test` extra, and installs Valgrind with apt if it is missing.
source "$(dirname "$0")/common.sh"

if ! command -v valgrind >/dev/null; then
  step "Install Valgrind"
  ((EUID)) && as_root=sudo || as_root=
  $as_root apt-get -qq update
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends valgrind
fi

# Valgrind does not follow a launcher, such as pyenv's, to the interpreter.
python=$(python -c 'import sys; print(sys.executable)')
# A kernel of OpenBLAS that was chosen for this CPU may not run on the emulated one.
env -u OPENBLAS_CORETYPE OPENBLAS_NUM_THREADS=1 KNNFAST_NUM_THREADS=1 \
  valgrind -q --error-exitcode=1 --suppressions=scripts/memcheck.supp "$@" \
  "$python" -m tests.hardening.memcheck
