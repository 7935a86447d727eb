"""The ``knnfast`` command: a thin layer from tables in files to `knnfast.learn`.

A file becomes a `Table` of text cells (``_dialect``, ``_layout``, ``_table``), then a `Dataset` of
numbers and labels (``_numbers``, ``_columns``). Each command's module has a ``run(arguments)``, and
is imported only when it runs, so that ``demo`` and ``info`` need NumPy alone.
"""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from knnfast.cli._arguments import parse

EXTRA_PACKAGES = ("pyarrow", "clevercsv", "matplotlib", "tqdm")
BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    arguments = parse(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        import_module(f"knnfast.cli._{arguments.command}").run(arguments)
        sys.stdout.flush()
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in EXTRA_PACKAGES:
            raise
        return _fail(f'this needs {package}; install it with: pip install "knnfast[cli]"')
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, OverflowError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _fail(message: str) -> int:
    print("knnfast: error:", *message.splitlines(), file=sys.stderr)
    return BAD_INPUT
