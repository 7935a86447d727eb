"""Counting the uses of stand-ins, in this process and its workers, for a report."""

import os
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from inspect import getattr_static, isfunction
from pathlib import Path
from typing import Any

from knnfast._patching.stand_ins import Swap

# Each name that starts with one of these is counted.
COUNTED = ("query", "count_neighbors", "sparse_distance", "two_point", "kernel_density")
COUNTED_IN_ESTIMATORS = ("fit", "kneighbors", "radius_neighbors", "score_samples", "transform")
FELL_BACK = "fell back to scikit-learn: "


class Usage:
    """A worker may be killed without warning, so it appends each event to the file at once."""

    def __init__(self, file: str, in_worker: bool) -> None:
        self.file = file
        self._owner = None if in_worker else os.getpid()
        self._events: Counter[str] = Counter()
        self._lock = threading.Lock()

    def watch(self, swap: Swap) -> None:
        is_estimator = hasattr(swap.ours, "fit")
        counted = COUNTED_IN_ESTIMATORS if is_estimator else ("__init__", *COUNTED)
        self._note(swap.name, "")
        for name in dir(swap.stand_in):
            member: Any = getattr_static(swap.stand_in, name, None)
            if name in swap.borrowed:
                getter = self._counting(member.fget, swap, f"{FELL_BACK}only it has {name}")
                setattr(swap.stand_in, name, property(getter))
            elif name.startswith(counted) and isfunction(member):
                event = "built" if name == "__init__" else name
                setattr(swap.stand_in, name, self._counting(member, swap, event))

    def report(self) -> str:
        events = self._events + Counter(Path(self.file).read_text("utf-8").splitlines())
        used: dict[str, list[str]] = {}
        for line, times in sorted(events.items()):
            name, _, event = line.partition("\t")
            used.setdefault(name, []).extend([f"  {times:>9,}  {event}"] if event else [])
        lines = [line for name, uses in used.items() if uses for line in (name, *uses)]
        if unused := [name for name, uses in used.items() if not uses]:
            lines.append(f"not used: {', '.join(unused)}")
        if not lines:
            return "knnfast replaced nothing: the program imported no library that it replaces"
        return "\n".join(["knnfast replaced:", *lines])

    def _counting(self, method: Callable[..., Any], swap: Swap, event: str) -> Callable[..., Any]:
        @wraps(method)
        def counting(instance: Any, *args: Any, **kwargs: Any) -> Any:
            result = method(instance, *args, **kwargs)
            self._note(swap.name, event)
            if event in ("built", "fit") and _has_fallen_back(instance):
                self._note(swap.name, FELL_BACK + _cause(instance, args, kwargs))
            return result

        return counting

    def _note(self, name: str, event: str) -> None:
        line = f"{name}\t{event}"
        if os.getpid() == self._owner:
            with self._lock:
                self._events[line] += 1
            return
        with suppress(FileNotFoundError):  # the report has been made
            descriptor = os.open(self.file, os.O_WRONLY | os.O_APPEND)
            os.write(descriptor, f"{line}\n".encode())
            os.close(descriptor)


def _has_fallen_back(instance: Any) -> bool:
    if hasattr(instance, "backend_"):
        return bool(instance.backend_ == "sklearn")
    return getattr(instance, "_index", True) is None


def _cause(instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    from knnfast.neighbors._conventions import OUR_METRICS  # scikit-learn is here by now

    data = args[0] if args else kwargs.get("X")
    given_to_a_tree = args[2] if len(args) > 2 else kwargs.get("metric", "minkowski")
    metric = getattr(instance, "metric", given_to_a_tree)
    if not isinstance(metric, str):
        return "the metric is a function or an object"
    if metric not in OUR_METRICS:
        return f"metric={metric!r}"
    form = "sparse input" if hasattr(data, "nnz") else f"input of type {type(data).__name__}"
    return f"metric={metric!r} with these options, on {form}"
