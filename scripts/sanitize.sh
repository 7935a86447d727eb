#!/usr/bin/env bash
# Runs the property tests, or what the arguments select, under AddressSanitizer and
# UndefinedBehaviorSanitizer. Needs Linux, GCC, setuptools, Cython and the `test` extra.
source "$(dirname "$0")/common.sh"
(($#)) || set -- -m "hypothesis or sanitize"

sanitizers="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
enter_copy sanitized
step "Build with sanitizers"
# Python's own flags include -fwrapv, which would hide signed overflow.
KNNFAST_CFLAGS="$sanitizers -O1 -g1 -fno-wrapv" LDFLAGS="$sanitizers" \
  python setup.py -q build_ext --inplace

step "Test with sanitizers"
# A huge allocation must fail as it does without the sanitizer.
huge=allocator_may_return_null=1:max_allocation_size_mb=2048
# Python does not free everything at exit, and SciPy's C++ exceptions need libstdc++ from the start.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0:$huge UBSAN_OPTIONS=print_stacktrace=1 \
  PYTHONMALLOC=malloc python -m pytest -q --capture=sys "$@"
