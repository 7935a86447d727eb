"""Named arrays in an uncompressed ``.npz`` file.

``np.load`` would trust the sizes that a file claims. Here nothing is allocated that the file does
not hold, and every array is checked against its CRC.
"""

import math
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knnfast._base.files import whole_file
from knnfast._base.memory import require_memory

BYTES_A_READ = 2**18
# What zipfile raises for bytes that it cannot make sense of.
ZIP_FAULTS = (zipfile.BadZipFile, EOFError, RuntimeError, UnicodeDecodeError)
# A version 1.0 header of the .npy format, as NumPy writes it for numbers or short text.
NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '([<>|](?:f[248]|[iu][1248]|U[1-9]\d?))', "
    rb"'fortran_order': (True|False), 'shape': \(([\d, ]{0,60})\),? ?\} *\n",
    re.DOTALL,
)


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    with whole_file(Path(path)) as file:
        np.savez(file, **arrays)


@contextmanager
def read_arrays(path: str | os.PathLike[str]) -> Iterator[Mapping[str, NDArray[Any]]]:
    """Give the file's arrays, each read when it is asked for. Damage raises ValueError."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield _Arrays(archive, os.fstat(file.fileno()).st_size)
        except ZIP_FAULTS as error:
            raise ValueError(f"it is damaged, or is not a knnfast index ({error})") from None


class _Arrays(Mapping[str, NDArray[Any]]):
    def __init__(self, archive: zipfile.ZipFile, file_size: int) -> None:
        self._archive, self._file_size = archive, file_size
        self._members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __getitem__(self, name: str) -> NDArray[Any]:
        member = self._members[name]
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed, which a knnfast index never is")
        room = self._file_size - member.header_offset
        if not member.file_size == member.compress_size <= room <= self._file_size:
            raise ValueError(f"{name} does not lie within the file")
        require_memory(member.file_size, name, "load it where there is more memory")
        return _as_array(self._read(member), name)

    def _read(self, member: zipfile.ZipInfo) -> memoryview:
        """In pieces, since zipfile would hold a member of over 1 GiB twice."""
        content = np.empty(member.file_size, np.uint8).data
        with self._archive.open(member) as file:
            for start in range(0, len(content), BYTES_A_READ):
                content[start : start + BYTES_A_READ] = file.read(BYTES_A_READ)
        return content.toreadonly()


def _as_array(content: memoryview, name: str) -> NDArray[Any]:
    if not (header := NPY_HEADER.match(content)):
        raise ValueError(f"{name} is not a plain array of numbers or text")
    dtype, size = np.dtype(header[1].decode()), len(content) - header.end()
    shape = tuple(map(int, header[3].replace(b",", b" ").split()))
    if math.prod(shape) * dtype.itemsize != size:
        raise ValueError(f"{name} has {size:,} bytes, which do not make {shape} of {dtype}")
    values = np.frombuffer(content, dtype, offset=header.end())
    if dtype.kind == "U" and (values.view(f"{dtype.byteorder}u4") > 127).any():
        raise ValueError(f"{name} is not ASCII text")
    return values.reshape(shape, order="F" if header[2] == b"True" else "C")
