"""Imports and includes point down."""

import ast
import re
from pathlib import Path

import pytest

import knnfast

PACKAGE = Path(knnfast.__file__).parent
CORE = PACKAGE / "_core"

# Lowest first. Those in one string are side by side, and may use each other.
PYTHON_LAYERS = [
    "_version _results reference",
    "_core",
    "_base",
    "_engines",
    "_parts",
    "_saving",
    "_index _knn _cdist _select _neighbor_list",
    "learn",
    "spatial pykdtree neighbors impute cluster dask",
    "_patch _patching",
    "cli",
    "__init__ __main__",
]
C_LAYERS = [
    "platform",
    "metric",
    "sort",
    "collect",
    "tree",
    "density",
    "graph",
    "bytetile",
    "scan",
    "cdist",
    "formulas",
    "bits",
    "select_k",
    "sparse",
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down():
    rank = {name: place for place, layer in enumerate(PYTHON_LAYERS) for name in layer.split()}
    upward = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imported(path) if name.startswith("knnfast.")}
        if own == "reference":  # the oracle shares no code with the rest
            upward += [(path.name, name) for name in used - {own}]
        else:
            upward += [(path.name, name) for name in used if rank.get(name, 99) > rank[own]]
    assert upward == []


@pytest.mark.skipif(not (CORE / "platform").is_dir(), reason="needs the C sources")
def test_includes_point_down():
    upward = [
        (path.name, folder)
        for path in CORE.rglob("*.[ch]")
        for folder in re.findall(r'#include "(\w+)', path.read_text("utf-8"))
        if C_LAYERS.index(folder) > C_LAYERS.index(path.relative_to(CORE).parts[0])
    ]
    assert upward == []
