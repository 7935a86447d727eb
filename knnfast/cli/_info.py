"""``knnfast info``."""

import platform
from argparse import Namespace

import numpy as np

from knnfast._base.simd import instruction_set
from knnfast._base.threads import resolve_workers
from knnfast._version import __version__
from knnfast.cli._check import check_kernels


def run(options: Namespace) -> None:
    print(f"knnfast {__version__}")
    print(f"instruction set: {instruction_set()}")
    print(f"threads: {resolve_workers(None)}")
    print(f"Python {platform.python_version()}, NumPy {np.__version__}, {platform.machine()}")
    if options.check:
        check_kernels()
