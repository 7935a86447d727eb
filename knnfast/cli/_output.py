"""Output files never replace an input."""

from collections.abc import Iterable
from pathlib import Path

from knnfast._base.files import check_writable


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file in it")
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}; create it first")
    if path.is_file() and any(each.exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten; choose another name")
    check_writable(path)
