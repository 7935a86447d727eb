"""Writing a file so that it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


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
            with draft.open("rb+") as file:
                os.fsync(file.fileno())  # or a power cut could keep the name and lose the bytes
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
