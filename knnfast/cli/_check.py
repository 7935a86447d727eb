"""``knnfast info --check``: each kernel that this CPU can run, against the reference."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast import reference
from knnfast._base.metrics import DEFINITIONS
from knnfast._cdist import cdist
from knnfast._core import base
from knnfast._index import Index
from knnfast._select import select_k

Trial = tuple[str, Callable[[], Any], Any]  # its name, a call, and the reference's answer

K = 5
# Enough rows and queries for waves and for the screen, which short rows would not reach.
ROWS, QUERIES = 300, 9
METRICS = {
    ("float64", 3): ["euclidean", "chebyshev"],
    ("float32", 70): ["euclidean", "manhattan", "cosine", "inner_product", "canberra"],
    ("uint8", 70): ["sqeuclidean", "manhattan"],
    ("bool", 70): ["hamming", "jaccard"],
}


def check_kernels() -> None:
    trials, in_use, faults = list(_trials()), base.get_target(), []
    try:
        for target in base.TARGETS:
            base.set_target(target)
            wrong = [name for name, call, expected in trials if _as_lists(call()) != expected]
            print(f"{target}: {len(trials) - len(wrong)} of {len(trials)} checks agree")
            faults += [f"{name} on {target}" for name in wrong]
    finally:
        base.set_target(in_use)
    if faults:
        raise ValueError(
            f"these differ from the reference: {'; '.join(faults)}. Set KNNFAST_SIMD to an "
            "instruction set that agrees, and please report this"
        )


def _trials() -> Iterator[Trial]:
    rng = np.random.default_rng(0)
    for (dtype, dims), metrics in METRICS.items():
        values = rng.uniform(0, 256, (ROWS + QUERIES, dims))
        points = values > 128 if dtype == "bool" else values.astype(dtype)
        for metric in metrics:
            yield from _searches(points[:ROWS], points[ROWS:], metric)
    line = rng.integers(0, 500, 3000)
    yield "select_k", lambda: select_k(line, 40), list(reference.select_k(line.tolist(), 40))


def _searches(data: NDArray[Any], queries: NDArray[Any], metric: str) -> Iterator[Trial]:
    table, name = (
        reference.cdist(queries.tolist(), data.tolist(), metric),
        f"{metric}, {data.dtype}",
    )
    yield f"cdist ({name})", lambda: cdist(queries, data, metric), table
    nearest = [reference.select_k(row, K) for row in table]
    expected = [list(column) for column in zip(*nearest, strict=True)]
    radii = [distances[-1] for distances in expected[0]]
    counts = [sum(each <= r for each in row) for row, r in zip(table, radii, strict=True)]
    for algorithm in DEFINITIONS[metric].engines:

        def search(algorithm: str = algorithm) -> tuple[Any, ...]:
            index = Index(data, metric, algorithm=algorithm)
            return *index.knn(queries, K), index.count(queries, radii)

        yield f"{algorithm} ({name})", search, [*expected, counts]


def _as_lists(answer: Any) -> Any:
    return [part.tolist() for part in answer] if isinstance(answer, tuple) else answer.tolist()
