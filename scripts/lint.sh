#!/usr/bin/env bash
# Checks style and types. Needs the `lint` and `test` extras.
source "$(dirname "$0")/common.sh"

ruff check .
ruff format --check .
cython-lint knnfast/_core/*.pyx knnfast/_core/*.pxd
git ls-files -z '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror
mypy
