name: Benchmarks

on:
  workflow_dispatch:
    inputs:
      family:
        description: A family, such as tree_search. Leave empty for all.
        default: ""

permissions:
  contents: read

jobs:
  benchmarks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install -e ".[bench]"
      - run: python -m bench ${FAMILY:+"$FAMILY"}
        env:
          FAMILY: ${{ inputs.family }}
