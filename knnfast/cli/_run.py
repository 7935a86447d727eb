"""``knnfast run``: a Python program, patched. Its errors, output and exit status are its own."""

import atexit
import os
import runpy
import sys
import tempfile
from argparse import Namespace
from importlib.util import find_spec

from knnfast._patching import switch
from knnfast._patching.usage import Usage


def prepare(arguments: Namespace) -> str | None:
    """Set the arguments and the search path as ``python`` would. Returns any complaint."""
    if not arguments.program:
        return "run needs a script, or -m and a module"
    sys.argv[:] = arguments.program
    name = sys.argv[0]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if arguments.module else os.path.dirname(os.path.realpath(name))
    if arguments.module:
        package = name.partition(".")[0]
        return None if package and find_spec(package) else f"there is no module named {name!r}"
    return None if os.path.exists(name) else f"{name}: No such file or directory"


def run(arguments: Namespace) -> None:
    switch.start(_reported_usage() if arguments.report else None)
    if arguments.module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


def _reported_usage() -> Usage:
    descriptor, file = tempfile.mkstemp(prefix="knnfast-usage-")
    os.close(descriptor)
    usage, process = Usage(file, in_worker=False), os.getpid()

    @atexit.register  # so it follows the program's threads, and any traceback
    def report() -> None:
        if os.getpid() == process:
            print(usage.report(), file=sys.stderr)
            os.remove(file)

    return usage
