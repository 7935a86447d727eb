"""What a saved `Predictor` holds, as named arrays. docs/method.md describes each."""

import json
import os
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from knnfast._saving.archive import read_arrays, write_arrays
from knnfast.learn._neighbors import Searching
from knnfast.learn._tables.features import Feature, Features, Kind

FORMAT = 1
OPTIONS = ("k", "weights", "class_weight")


def as_bytes(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)


def save(path: str | os.PathLike[str], fields: Mapping[str, Any]) -> None:
    write_arrays(path, _pack(fields))


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    with read_arrays(path) as arrays:
        return _unpack(arrays)


def _pack(fields: Mapping[str, Any]) -> dict[str, Any]:
    data, how, classes = fields["data"], fields["how"], fields["classes"]
    described = {name: fields[name] for name in OPTIONS} | {
        "search": how._replace(metric_params=None, workers=None)._asdict(),
        "names": data.names,
        "columns": data.columns,
        "classes": None if classes is None else classes.tolist(),
    }
    params = how.resolved(len(data.columns)).definition.params
    return {
        "knnfast_model": FORMAT,
        **{f"metric_{name}": np.asarray(value, np.float64) for name, value in params.items()},
        **{f"extra_{name}": value for name, value in fields["extras"].items()},
        # After those that may be absent, so that a list of fields that is cut short is noticed.
        "description": as_bytes(json.dumps(described, default=_plain)),
        "values": data.values,
        "targets": fields["targets"],
    }


def _plain(value: object) -> object:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    raise TypeError(f"{value!r} cannot be stored; use text, numbers or booleans as labels")


def _unpack(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    if "knnfast_model" not in arrays:
        raise ValueError("it is not a knnfast model")
    if (version := arrays["knnfast_model"].item()) != FORMAT:
        raise ValueError(
            f"it has format {version}, but this knnfast reads {FORMAT}; upgrade knnfast"
        )

    def named(prefix: str) -> dict[str, NDArray[Any]]:
        return {
            name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)
        }

    described = json.loads(arrays["description"].tobytes())
    values, targets = np.ascontiguousarray(arrays["values"], np.float64), arrays["targets"]
    columns, names = [Feature(*each) for each in described["columns"]], described["names"]
    if (
        values.shape[1:] != (len(columns),)
        or targets.ndim != 1
        or len(names or columns) != len(columns)
    ):
        raise ValueError("its arrays do not fit its columns")
    for column, codes in zip(columns, values.T, strict=True):
        is_coded = column.kind == "category"
        if column.kind not in get_args(Kind) or (
            is_coded and not _are_places(codes, column.categories)
        ):
            raise ValueError("a column is of no known kind, or has codes of no category")
    classes = described["classes"]
    if classes is not None:
        if targets.dtype.kind != "i" or not np.array_equal(np.unique(targets), range(len(classes))):
            raise ValueError("its targets do not fit its classes")
        is_uniform = len(set(map(type, classes))) == 1
        classes = np.array(classes) if is_uniform else np.fromiter(classes, object)
    params = {
        name: value if value.ndim else value.item() for name, value in named("metric_").items()
    }
    return {name: described[name] for name in OPTIONS} | {
        "data": Features(values, columns, names and tuple(names)),
        "targets": targets,
        "classes": classes,
        "how": Searching(**described["search"])._replace(metric_params=params or None),
        "extras": named("extra_"),
    }


def _are_places(codes: NDArray[Any], categories: Any) -> bool:
    return bool(np.isin(codes, np.arange(len(categories))).all())
