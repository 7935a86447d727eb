"""What a saved or pickled index holds: its settings, points and row numbers, as named arrays.

Loading builds the index again, so the engines' layouts are free to change and nothing stored can
forge one. docs/updates.md describes each field.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.checks import MOST_ROWS, Points
from knnfast._base.metrics import Params
from knnfast._base.names import Names
from knnfast._base.sparse import SparseRows
from knnfast._base.sparse_input import check_shape, of_compressed
from knnfast._engines.protocol import Rows
from knnfast._engines.settings import Settings

Fields = Mapping[str, Any]

FORMAT = 2
# An index that format 1 can hold is written in it, so that older versions can open it.
FORMAT_1_METRICS = [
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
    "cosine",
    "haversine",
]
MOST_ISSUED = 2**62  # leaves room to go on issuing rows
BETWEEN_NAMES = b"\xff"  # the UTF-8 of no name holds this byte


def pack(
    settings: Settings, points: Points, rows: Rows | None = None, issued: int = 0
) -> dict[str, Any]:
    """The fields for some points. ``rows`` and ``issued`` are needed once a row was removed."""
    params, is_sparse = settings.metric.definition.params, isinstance(points, SparseRows)
    fits_format_1 = settings.metric.name in FORMAT_1_METRICS and not params and not is_sparse
    return {
        "knnfast_format": 1 if fits_format_1 else FORMAT,
        **({} if fits_format_1 else {"metric_params": " ".join(params)}),
        **{f"metric_{name}": np.asarray(value, np.float64) for name, value in params.items()},
        # Early, so that damage which cuts the list of fields short also loses a required one.
        **({} if settings.names is None else {"names": _encoded(settings.names)}),
        "metric": settings.metric.name,
        "p": settings.metric.p,
        "algorithm": settings.algorithm,
        "split": settings.split,
        "leaf_size": min(settings.leaf_size or 0, MOST_ROWS),
        "workers": min(settings.workers or 0, MOST_ROWS),
        **_fields_of_points(points, settings),
        "rows": np.empty(0, np.int64) if rows is None else rows,
        "rows_issued": issued or len(points),
    }


def _fields_of_points(points: Points, settings: Settings) -> dict[str, Any]:
    if isinstance(points, SparseRows):
        arrays = {"offsets": points.offsets, "columns": points.columns, "values": points.values}
        return {"dims": settings.dims, **arrays}
    periods = settings.metric.periods
    return {"boxsize": np.zeros(settings.dims) if periods is None else periods, "points": points}


def check_format(fields: Fields) -> None:
    if "knnfast_format" not in fields:
        raise ValueError("it is not a knnfast index")
    version = _field(fields, "knnfast_format", "i", 0).item()
    if version > FORMAT:
        raise ValueError(
            f"it has format {version}, but this knnfast reads up to {FORMAT}; upgrade knnfast"
        )
    if version < 1:
        raise ValueError(f"there is no format {version}")


def unpack(fields: Fields) -> tuple[Settings, Points, Rows | None, int]:
    """The arguments that `pack` was given, checked as strictly as a caller's."""
    check_format(fields)
    is_sparse = fields["knnfast_format"] > 1 and "offsets" in fields
    stored, boxsize = (_sparse_points(fields), None) if is_sparse else _dense_points(fields)
    settings = Settings(
        stored.shape[1],
        _field(fields, "metric", "U", 0).item(),
        _field(fields, "p", "f", 0).item(),
        _field(fields, "algorithm", "U", 0).item(),
        _field(fields, "split", "U", 0).item(),
        _field(fields, "leaf_size", "i", 0).item() or None,
        boxsize,
        _field(fields, "workers", "i", 0).item() or None,
        _names(fields, stored.shape[1]),
        _params(fields),
    )
    points = settings.points(stored, "points")
    return settings, points, *_numbering(fields, len(points))


def _dense_points(fields: Fields) -> tuple[Points, NDArray[Any] | None]:
    stored, boxsize = _field(fields, "points", "fu", 2), _field(fields, "boxsize", "f", 1)
    # An entry for each column also keeps a file with no points from claiming any width it likes.
    if len(boxsize) != stored.shape[1]:
        raise ValueError(f"points has {stored.shape[1]} columns, but boxsize has {len(boxsize)}")
    return stored, boxsize if boxsize.any() else None


def _sparse_points(fields: Fields) -> Points:
    offsets, columns = _field(fields, "offsets", "i", 1), _field(fields, "columns", "i", 1)
    shape = max(len(offsets) - 1, 0), _field(fields, "dims", "i", 0).item()
    check_shape(shape, "points")
    values = _field(fields, "values", "fu", 1)
    return of_compressed(offsets, columns, values, shape, "points").as_points()


def _params(fields: Fields) -> Params | None:
    if fields["knnfast_format"] == 1:
        return None
    names = _field(fields, "metric_params", "U", 0).item().split()
    return {name: _field(fields, f"metric_{name}", "f", None) for name in names}


def _encoded(names: Names) -> NDArray[np.uint8]:
    joined = BETWEEN_NAMES.join(name.encode(errors="surrogatepass") for name in names)
    return np.frombuffer(joined, np.uint8)


def _names(fields: Fields, dims: int) -> Names | None:
    if "names" not in fields:
        for name in fields.keys() - {"points", "rows", "offsets", "columns", "values"}:
            fields[name]  # reading it raises if this is "names" under a damaged name
        return None
    joined = _field(fields, "names", "u", 1).tobytes()
    if (count := joined.count(BETWEEN_NAMES) + 1) != dims:
        raise ValueError(f"points has {dims} columns, but names has {count}")
    try:
        return tuple(name.decode(errors="surrogatepass") for name in joined.split(BETWEEN_NAMES))
    except UnicodeDecodeError:
        raise ValueError("names is not UTF-8 text") from None


def _numbering(fields: Fields, size: int) -> tuple[Rows | None, int]:
    rows, issued = _field(fields, "rows", "i", 1), _field(fields, "rows_issued", "i", 0).item()
    if not size <= issued <= MOST_ISSUED:
        raise ValueError(f"rows_issued is {issued:,}, which cannot be right for {size:,} points")
    if len(rows) != (expected := 0 if issued == size else size):
        raise ValueError(f"rows has {len(rows):,} entries in place of {expected:,}")
    if len(rows) and (rows[0] < 0 or int(rows[-1]) >= issued or (rows[1:] <= rows[:-1]).any()):
        raise ValueError("rows must ascend, from 0 or more to below rows_issued")
    return None if issued == size else rows.astype(np.intp), issued


def _field(fields: Fields, name: str, kinds: str, ndim: int | None) -> NDArray[Any]:
    if name not in fields:
        raise ValueError(f"{name} is missing")
    array = np.asarray(fields[name])
    if array.dtype.kind not in kinds or ndim not in (None, array.ndim):
        raise ValueError(f"{name} cannot have dtype {array.dtype} and shape {array.shape}")
    return array
