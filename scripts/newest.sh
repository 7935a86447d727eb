#!/usr/bin/env bash
# Runs the suite on conda-forge's newest Python with the newest packages, and the tests of threads
# on its newest free-threaded one. Needs micromamba and a C compiler.
source "$(dirname "$0")/common.sh"

# Makes an environment from a conda package, and installs the rest of the arguments with pip.
enter() {
  micromamba create --quiet --yes --prefix "$work/$1" --channel conda-forge "$1" pip >/dev/null
  python=$work/$1/bin/python
  step "$("$python" -VV)"
  "$python" -m pip install -q "${@:2}"
}

enter_copy newest
enter python -e ".[test]"
"$python" -m pytest -q

enter python-freethreading -e . pytest hypothesis
"$python" -W error -c "import sys, knnfast; assert not sys._is_gil_enabled()"
"$python" -m pytest -q tests/hardening/test_{concurrency,changing_arguments,interrupts}.py tests/parts
