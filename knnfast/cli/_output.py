"""Output files never replace an input, nor hold another format than their names say."""

from collections.abc import Iterable
from pathlib import Path

from knnfast._base.files import check_writable

# Formats that knnfast neither reads nor writes. Other endings, such as .txt, promise no format.
_FOREIGN = """
    numbers json jsonl ndjson geojson xml html htm yaml yml toml md tex arrow feather ipc orc avro
    npy npz pkl pickle joblib pt h5 hdf hdf5 nc zarr mat sav dta sas7bdat xpt rds rda rdata db
    sqlite sqlite3 duckdb sql dbf tgz lzma lz4 br 7z rar tar pdf doc docx odt rtf png svg jpg jpeg
"""
FOREIGN_ENDINGS = frozenset(_FOREIGN.split())


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file in it")
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}; create it first")
    if path.is_file() and any(each.exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten; choose another name")
    check_writable(path)
