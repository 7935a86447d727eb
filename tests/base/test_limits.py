"""The memory and the CPUs that a container, a batch job or Python's own settings allow."""

import math
import os
import sys

import numpy as np
import pytest

import knnfast
from knnfast._base import cgroups, threads

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the mounts are POSIX paths")

MB = 10**6
V2 = "30 1 0:1 {root} {folder} rw shared:4 - cgroup2 cgroup2 rw\n"
V1 = "31 1 0:2 {root} {folder} rw - cgroup cgroup rw,cpu,cpuacct,memory\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def lay_out(mount, membership, files, root="/"):
        (top := tmp_path / "control groups").mkdir()
        for name, content in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"{content}\n")
        folder = str(top).replace(" ", r"\040")
        (tmp_path / "mountinfo").write_text(mount.format(root=root, folder=folder))
        (tmp_path / "cgroup").write_text(membership)

    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("KNNFAST_NUM_THREADS", "OMP_NUM_THREADS", "PYTHON_CPU_COUNT"):
        monkeypatch.delenv(name, raising=False)
    threads._quota.cache_clear()
    yield lay_out
    threads._quota.cache_clear()


def test_version_2_takes_the_tightest_ancestor_less_what_it_holds(machine):
    files = {
        "job/memory.max": 500 * MB,
        "job/memory.current": 480 * MB,
        "job/memory.stat": f"anon 1\nactive_file {30 * MB}\ninactive_file {50 * MB}",
        "job/step/memory.max": 300 * MB,
        "job/step/memory.current": 10 * MB,
        "job/step/task/memory.max": "max",
        "job/cpu.max": "250000 100000",
        "job/step/cpu.max": "max 100000",
        "other/memory.max": 1,
    }
    machine(V2, "0::/job/step/task\n", files)
    assert cgroups.memory_left() == 100 * MB
    assert threads.resolve_workers(None) == threads.resolve_workers(-1) == 3
    assert threads.resolve_workers(8) == 8
    with pytest.raises(MemoryError, match=r"0\.1 GB is available"):
        knnfast.cdist(np.zeros((5000, 1)), np.zeros((5000, 1)))


@pytest.mark.parametrize(("root", "job"), [("/", "slurm/job/"), ("/slurm/job", "")])
def test_version_1_wherever_it_is_mounted_from(machine, root, job):
    files = {
        "memory.limit_in_bytes": 500 * MB,
        "memory.usage_in_bytes": 400 * MB,
        "memory.stat": f"inactive_file 1\ntotal_inactive_file {50 * MB}",
        "step/memory.limit_in_bytes": 2**63 - 4096,
        "cpu.cfs_quota_us": -1,
        "cpu.cfs_period_us": 100000,
        "step/cpu.cfs_quota_us": 20000,
        "step/cpu.cfs_period_us": 100000,
    }
    membership = "2:cpu,cpuacct,memory:/slurm/job/step\n0::/\n"
    machine(V1 + V2, membership, {job + name: text for name, text in files.items()}, root)
    assert cgroups.memory_left() == 150 * MB
    assert threads.resolve_workers(None) == 1


def test_no_groups_set_no_limits(machine):
    assert cgroups.memory_left() == math.inf
    assert threads.resolve_workers(None) == 64


def test_the_quota_is_read_once(machine, tmp_path):
    machine(V2, "0::/\n", {"cpu.max": "200000 100000"})
    assert threads.resolve_workers(None) == 2
    (tmp_path / "cgroup").unlink()
    assert threads.resolve_workers(None) == 2


@pytest.mark.parametrize(("stated", "expected"), [("5", 5), ("default", 64), ("0", 64)])
def test_pythons_cpu_count_is_heeded(machine, monkeypatch, stated, expected):
    monkeypatch.setenv("PYTHON_CPU_COUNT", stated)
    assert threads.resolve_workers(None) == expected
    monkeypatch.setitem(sys._xoptions, "cpu_count", "7")
    assert threads.resolve_workers(None) == 7
