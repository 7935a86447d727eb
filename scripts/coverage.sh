#!/usr/bin/env bash
# Lists the branches of the C kernels that no test takes. The arguments go to pytest.
# Needs GCC, setuptools, Cython and the `test` extra.
source "$(dirname "$0")/common.sh"
# Without optimisation, the checks of time fail and the check for leaks takes minutes.
(($#)) || set -- -k "not n_log_n and not million and not interrupt and not ctrl_c"

enter_copy covered
step "Build with counters"
# Without inlining, each branch of the source is one branch of the build.
KNNFAST_CFLAGS="--coverage -O0 -Dalways_inline=unused" LDFLAGS=--coverage \
  python setup.py -q build_ext --inplace

step "Test"
python -m pytest -q "$@"

step "Branches not taken"
python scripts/branches.py build
