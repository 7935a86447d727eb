"""The limits that Linux control groups put on this process: containers, Slurm jobs, systemd units.

A group's limit binds every group below it, so each ancestor is read too. Version 1 has a tree for
each controller and version 2 has one for all; a machine may mount both.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROCESS = Path("/proc/self")
# For versions 2 and 1: the limit's file, the usage's file, and the prefix of a subtree's totals.
MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def memory_left() -> float:
    """The bytes that can be taken before some group reaches its limit."""
    left = math.inf
    for group in _groups("memory"):
        for limit, usage, prefix in MEMORY_FILES:
            with suppress(OSError, ValueError):  # another version's file, or "max"
                left = min(left, int(_read(group / limit)) - _held(group, usage, prefix))
    return max(left, 0)


def _held(group: Path, usage: str, prefix: str) -> int:
    """The bytes in use, less the cached files, which the kernel drops before it kills."""
    used = cached = 0
    with suppress(OSError):  # a sandbox may show the limit alone
        used = int(_read(group / usage))
        totals = dict(line.split() for line in _read(group / "memory.stat").splitlines())
        cached = sum(int(totals.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
    return max(used - cached, 0)


def cpu_quota() -> float:
    """How many CPUs' worth of time the process may take."""
    least = math.inf
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # another version's file, or "max"
                quota, period = (
                    int(word) for name in names for word in _read(group / name).split()
                )
                if quota > 0:
                    least = min(least, quota / period)
    return least


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of the ancestors that it can see."""
    with suppress(OSError):  # not Linux
        memberships = [line.split(":", 2) for line in _read(PROCESS / "cgroup").splitlines()]
        own = {name: Path(path) for _, names, path in memberships for name in names.split(",")}
        name = controller if controller in own else ""  # version 2 names no controller
        for root, folder in _mounts(name) if name in own else ():
            # A container may mount its own group, or one above it, in place of the tree's root.
            below = own[name].relative_to(root) if own[name].is_relative_to(root) else Path()
            yield from (folder / group for group in (below, *below.parents))


def _mounts(controller: str) -> Iterator[tuple[Path, Path]]:
    """For each mount of the controller's tree: the group at its top, and where it is."""
    for line in _read(PROCESS / "mountinfo").split("\n"):
        mount, _, source = (part.split(" ") for part in line.partition(" - "))
        kind, options = source[0], source[-1].split(",")
        if (kind == "cgroup" and controller in options) or (kind == "cgroup2" and not controller):
            yield _unescaped(mount[3]), _unescaped(mount[4])


def _unescaped(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field))


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes())
