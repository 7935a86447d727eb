"""Refusing a result that cannot fit, before the system kills the process for filling it."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from knnfast._base.cgroups import memory_left

# Smaller results are not worth reading the limits for.
ALWAYS_FITS = 2**26


def available_bytes() -> float:
    """The least of the limits that the system tells of. Windows refuses what it cannot back."""
    limits = [memory_left()]
    if sys.platform != "win32":
        with suppress(ValueError):
            limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, KeyError):
        fields = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
        limits.append((int(fields["MemAvailable:"]) + int(fields["SwapFree:"])) * 1024)
    return min(limits)


def require_memory(size: int, what: str, advice: str) -> None:
    if size > ALWAYS_FITS and size > (available := available_bytes()):
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB is available; "
            f"{advice}"
        )
