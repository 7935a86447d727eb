"""Labelled points, with what the report says about where they came from."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from knnfast.learn._types import Floats


@dataclass(frozen=True)
class Dataset:
    points: Floats
    targets: NDArray[Any]  # places in `classes`, or quantities
    classes: list[str] | None  # None in a regression
    features: list[str]
    label: str
    sources: list[str]
    ignored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
