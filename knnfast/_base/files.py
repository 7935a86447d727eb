"""Writing a file so that it appears whole or not at all."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NoReturn

MOST_LINKS = 40  # that Linux follows


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Give a file to write to, and move it into place if all went well.

    A pipe, a device or a name for an open file, such as /dev/stdout, is written where it stands.
    """
    try:
        check_writable(path)
        with _open_stream(path) if _is_stream(path) else _draft_of(path.resolve()) as file:
            yield file
    except OSError as error:
        if error.errno is None:  # a library's own words
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def check_writable(path: Path) -> None:
    """Renaming would replace a read-only file, as it asks only the folder's permission."""
    if _descriptor_link(path):
        path.stat()  # fails if it is closed
    elif path.is_file():
        os.close(os.open(path, os.O_WRONLY))


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    # Not from tempfile, whose private permissions would outlast the renaming.
    draft = target.with_name(f".knnfast-{os.urandom(8).hex()}")
    mode = target.stat().st_mode & 0o777 if target.exists() else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the name and lose the bytes
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _descriptor_link(path: Path) -> Path | None:
    """The entry in a process's list of open files that ``path`` leads through, if any."""
    for _ in range(MOST_LINKS):
        folder = Path(os.path.realpath(path.parent))
        if folder.name == "fd" and folder.parts[:2] in (("/", "proc"), ("/", "dev")):
            return folder / path.name
        if not path.is_symlink():
            break
        path = folder / path.readlink()
    return None


def _is_stream(path: Path) -> bool:
    return _descriptor_link(path) is not None or (path.exists() and not path.is_file())


def _open_stream(path: Path) -> BinaryIO:
    link = _descriptor_link(path)
    if link and link.parent == Path("/dev/fd").resolve():
        # Opening it anew would not share its position with the other writers.
        return io.BufferedWriter(_Onward(int(link.name), "w", closefd=False))
    return io.BufferedWriter(_Onward(path, "a"))


class _Onward(io.FileIO):
    """Hides its position from zipfile, whose going back would append to a file opened by >>."""

    def seekable(self) -> bool:
        return False

    def tell(self) -> NoReturn:
        raise io.UnsupportedOperation("a stream has no position")
