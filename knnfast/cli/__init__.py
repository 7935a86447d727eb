"""The ``knnfast`` command: a thin layer from tables in files to `knnfast.learn`.

A file becomes a `Table` of text cells (``_reading``), then a `Dataset` of features and labels
(``_columns``, ``_labels``, ``_dataset``). Each command's module has a ``run(arguments)``, and is
imported only when it runs, so that ``demo`` and ``info`` need NumPy alone.
"""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from knnfast.cli._arguments import parse

EXTRA_PACKAGES = (
    "pyarrow",
    "clevercsv",
    "dateutil",
    "python_calamine",
    "xlsxwriter",
    "matplotlib",
    "tqdm",
)
BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    if sys.stderr is None:  # closed: print would send the notes to standard output
        sys.stderr = io.StringIO()
    arguments = parse(argv)
    if arguments.command == "run":
        return _run_program(arguments)
    if sys.stdout is None and not getattr(arguments, "output", None):
        return _fail("standard output is closed; redirect it to a file or to the null device")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        import_module(f"knnfast.cli._{arguments.command}").run(arguments)
        _flush()
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in EXTRA_PACKAGES:
            raise
        return _fail(f'this needs {package}; install it with: pip install "knnfast[cli]"')
    except BrokenPipeError:  # the reader, such as head, has had enough
        return PIPE_CLOSED
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, OverflowError) as error:
        return _fail(str(error))
    except MemoryError as error:
        return _fail(f"out of memory: {str(error) or 'use fewer rows or columns'}")
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        _drop_unwritable_output()
    return 0


def _run_program(arguments: Namespace) -> int:
    """The program's errors and streams are its own, so nothing here catches or changes them."""
    from knnfast.cli._run import prepare, run

    if complaint := prepare(arguments):
        return _fail(complaint)
    run(arguments)
    return 0


def _flush() -> None:
    if sys.stdout is not None:
        sys.stdout.flush()


def _drop_unwritable_output() -> None:
    """Or Python would try again as it exits, and complain."""
    try:
        _flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> int:
    print("knnfast: error:", *message.splitlines(), file=sys.stderr)
    return BAD_INPUT
