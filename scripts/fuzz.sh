#!/usr/bin/env bash
# Compares the kernels with the reference on inputs that libFuzzer steers by the kernels' coverage,
# under AddressSanitizer. Needs Linux, Clang, setuptools, Cython and the `test` and `fuzz` extras.
# The arguments go to libFuzzer. The corpus, and any input that fails, are kept in build/fuzz.
#   scripts/fuzz.sh -max_total_time=1200
#   scripts/fuzz.sh "$PWD"/build/fuzz/crash-*
source "$(dirname "$0")/common.sh"
kept=$PWD/build/fuzz
mkdir -p "$kept/corpus"
recipe_bytes=48
# Any bytes are a valid trial, so random ones are a broad start.
head -c $((200 * recipe_bytes)) /dev/urandom | split -b $recipe_bytes - "$kept/corpus/random-"
(($#)) || set -- -max_total_time=1200
[[ -f ${*: -1} ]] || set -- "$@" "$kept/corpus"

enter_copy fuzzed
step "Build with coverage counters"
# The bytes choose among options, so the values that the kernels compare would not guide them.
flags="-fsanitize=address,fuzzer-no-link -fno-sanitize-coverage=trace-cmp -O1 -g1"
flags+=" -D__SANITIZE_ADDRESS__" # GCC defines it, and compiler.h then spares the build its inlining
CC=clang LDSHARED="clang -shared" KNNFAST_CFLAGS=$flags python setup.py -q build_ext --inplace

step "Fuzz"
runtime=$(python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so
# New memory is filled, so that reading it before writing it gives a wrong answer or a crash.
export ASAN_OPTIONS=detect_leaks=0:max_malloc_fill_size=4194304:malloc_context_size=0
LD_PRELOAD=$runtime OPENBLAS_NUM_THREADS=1 python -m tests.hardening.fuzz -artifact_prefix="$kept/" \
  -max_len=$recipe_bytes -len_control=0 -timeout=120 -print_funcs=0 -print_final_stats=1 "$@"
