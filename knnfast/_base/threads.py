"""Running a kernel over a range of items, in chunks, on Python threads.

Threads live for one call and chunks last a few milliseconds. So Ctrl-C is prompt, nothing is left
running after an error, and a forked child inherits no pool.
"""

import math
import os
import sys
from _thread import LockType, allocate_lock
from collections.abc import Callable
from functools import cache
from time import perf_counter

from knnfast._base.cgroups import cpu_quota
from knnfast._base.checks import as_integer
from knnfast._core.helpers import start_elsewhere

# Does items [start, stop) without the GIL. It may stop early, and then returns where it stopped.
Work = Callable[[int, int], int | None]

CHUNK_SECONDS = 4e-3
# Starting and joining a thread takes about a third of this.
SECONDS_WORTH_A_THREAD = 2e-4
LEAST_SECONDS = 1e-11  # for an item: chunk sizes are divided by it


def usable_cpus() -> int:
    # Python's own overrides, which it heeds only from 3.13.
    stated = str(sys._xoptions.get("cpu_count") or os.environ.get("PYTHON_CPU_COUNT", "")).strip()
    if stated.isdecimal() and int(stated) > 0:
        return int(stated)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(allowed or 1, _quota()))


@cache
def _quota() -> float:
    """Read once, as reading takes longer than a small search."""
    return cpu_quota()


def check_workers(workers: int | None) -> int | None:
    if workers is None:
        return None
    count = as_integer(workers, "workers")
    if count < 1 and count != -1:
        raise ValueError(f"workers must be at least 1, or -1 for all CPUs, but is {count}")
    return count


def resolve_workers(workers: int | None) -> int:
    """The number of threads that ``workers`` stands for."""
    count = check_workers(workers) or _workers_from_environment()
    return usable_cpus() if count == -1 else count


def _workers_from_environment() -> int:
    if ours := os.environ.get("KNNFAST_NUM_THREADS", "").strip():
        if ours != "-1" and not (ours.isdecimal() and int(ours) > 0):
            raise ValueError(f"KNNFAST_NUM_THREADS must be at least 1, or -1, but is {ours!r}")
        return int(ours)
    # OpenMP's variable lists a count for each level of nesting, and is not ours to refuse.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (outermost.isdecimal() and int(outermost)) or -1


def run_chunks(work: Work, count: int, workers: int | None, seconds: float, step: int = 1) -> None:
    """Do items ``[0, count)``, each guessed to take ``seconds``, in chunks that start at
    multiples of ``step``. A wrong guess is corrected by the clock.
    """
    start = 0
    if count * seconds < SECONDS_WORTH_A_THREAD or count <= step:
        start = _do(work, 0, count)
    if start < count:
        _Job(work, start, count, resolve_workers(workers), step).run(max(seconds, LEAST_SECONDS))


def _do(work: Work, start: int, stop: int) -> int:
    reached = work(start, stop)
    return stop if reached is None else reached


class _Job:
    def __init__(self, work: Work, start: int, count: int, workers: int, step: int) -> None:
        self.work, self.next, self.count, self.step = work, start, count, step
        self.workers = workers
        self.lock = allocate_lock()
        self.helpers: list[LockType] = []  # each holds its lock while it works
        self.errors: list[BaseException] = []

    def run(self, seconds: float) -> None:
        try:
            self._take_chunks(seconds, hiring=True)
            self._join()
        except BaseException as error:
            self.errors.insert(0, error)
            self._join()
        del self.work  # a helper that has yet to start must not keep the arrays alive
        if self.errors:
            try:
                raise self.errors[0]
            finally:
                self.errors.clear()  # the traceback refers back to this job

    def _join(self) -> None:
        with self.lock:
            self.next = self.count  # nothing is left for a helper that starts late
        for working in self.helpers:
            with working:
                pass

    def _help(self, seconds: float, working: LockType) -> None:
        with working:
            try:
                self._take_chunks(seconds, hiring=False)
            except BaseException as error:
                self.errors.append(error)

    def _hire(self, seconds: float) -> None:
        remaining = self.count - self.next
        worthwhile = int(remaining * seconds / SECONDS_WORTH_A_THREAD)
        wanted = min(self.workers, worthwhile, -(-remaining // self.step))
        while len(self.helpers) + 1 < wanted:
            self.helpers.append(allocate_lock())
            try:
                # threading would wait for the thread to start: for ever, if it runs out of memory.
                start_elsewhere(self._help, (seconds, self.helpers[-1]))
            except RuntimeError:  # the system has no more threads to give
                self.workers = wanted = len(self.helpers)

    def _claim(self, seconds: float) -> tuple[int, int]:
        with self.lock:
            start = self.next
            size = CHUNK_SECONDS / seconds
            if self.helpers:
                # Chunks shrink toward the end, so that the threads finish together.
                share = (self.count - start) / (2 * len(self.helpers) + 2)
                size = min(size, max(share, SECONDS_WORTH_A_THREAD / 2 / seconds))
            self.next = min(start + max(int(size / self.step), 1) * self.step, self.count)
            return start, self.next

    def _take_chunks(self, seconds: float, hiring: bool) -> None:
        start = stop = 0
        while not self.errors:
            if hiring and len(self.helpers) + 1 < self.workers:
                self._hire(seconds)
            if start == stop:
                start, stop = self._claim(seconds)
                if start == stop:
                    return
            began = perf_counter()
            reached = _do(self.work, start, stop)
            # One cheap chunk does not make the next much larger.
            seconds = max((perf_counter() - began) / (reached - start), seconds / 8, LEAST_SECONDS)
            start = reached
