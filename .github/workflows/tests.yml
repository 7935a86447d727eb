name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  checks:
    name: Lint, sanitizers, Valgrind, sdist and tests
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run
        shell: bash -el {0}

  platforms:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13", "3.14", "3.15"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: pip install -e ".[test,lint]"
      - run: python -m pytest
        env: # new and freed memory is filled, so that a stale read shows in the answer
          MALLOC_PERTURB_: "165" # glibc
          MallocScribble: "1" # macOS
      - run: bash scripts/lint.sh
        if: matrix.python == '3.11'

  compilers:
    name: No warnings from ${{ matrix.compiler }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { cpu: x86_64, compiler: gcc, package: gcc }
          - { cpu: x86_64, compiler: clang, package: clang }
          - { cpu: x86_64, compiler: x86_64-w64-mingw32-gcc -S, package: gcc-mingw-w64-x86-64 }
          - { cpu: arm64, compiler: aarch64-linux-gnu-gcc, package: gcc-aarch64-linux-gnu }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install -y ${{ matrix.package }}
      - run: pip install --upgrade setuptools
      - run: python scripts/compile.py ${{ matrix.cpu }} ${{ matrix.compiler }}
