import os
from dataclasses import asdict
from pathlib import Path
from time import perf_counter

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from tests.conftest import data_dir  # noqa: F401

# A second round keeps first-call costs out of the result; past this length they do not matter.
LONG_ROUND_SECONDS = 2.0
SECONDS_PER_CONTENDER = 0.2
MOST_ROUNDS = 200


def pytest_benchmark_update_json(output_json):
    """Note which kernels each BLAS took, by the package that brought it."""
    kernels = {
        f"{Path(pool['filepath']).parent.name.removesuffix('.libs')} "
        f"({pool['internal_api']} {pool['version']}) {pool.get('architecture', '')}".strip()
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    output_json["blas"] = ", ".join(sorted(kernels))


@pytest.fixture(scope="session")
def threads():
    """The thread count of this run, for contenders that take it as an argument."""
    return int(os.environ.get("KNNFAST_NUM_THREADS", os.cpu_count()))


@pytest.fixture(scope="module")
def first_answer():
    """The current workload's first answer, which the later contenders must match."""
    return {}


@pytest.fixture
def race(benchmark, request, first_answer, workload, contender):
    """Time ``call()``, and ``check`` that ``answer(result)`` matches the other contenders'."""
    benchmark.group = f"{request.module.FAMILY.title}: {workload}"
    benchmark.extra_info.update(
        suite=request.path.stem.removeprefix("test_"),
        family=asdict(request.module.FAMILY),
        workload=workload,
        contender=contender,
    )

    def run(call, answer=lambda result: result, check=np.testing.assert_array_equal, setup=tuple):
        found = answer(benchmark.pedantic(call, setup=lambda: (setup(), {})))
        if workload in first_answer:
            check(found, first_answer[workload])
        else:
            first_answer.clear()
            first_answer[workload] = found
        if benchmark.enabled:
            _add_rounds(benchmark.stats, call, setup)

    return run


def _add_rounds(record, call, setup):
    """Go on timing. pytest-benchmark's own calibration would throw slow rounds away."""
    rounds, began = record.stats.data, perf_counter()
    while rounds[0] < LONG_ROUND_SECONDS and len(rounds) < MOST_ROUNDS:
        arguments = setup()
        start = perf_counter()
        result = call(*arguments)
        record.update(perf_counter() - start)
        del result  # freeing it is not part of the round
        if perf_counter() - began >= SECONDS_PER_CONTENDER:
            break
