"""Output files, which appear whole or not at all and never replace an input."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file in it")
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}; create it first")
    if path.is_file() and any(path.samefile(each) for each in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten; choose another name")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Give a path to write to, and move what was written into place if all went well."""
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        yield path
        return
    target = path.resolve()
    try:
        with TemporaryDirectory(prefix=".knnfast-", dir=target.parent) as folder:
            yield (draft := Path(folder, target.name))
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
