"""Whatever happens to a save, the path holds a whole index."""

import errno
import os
import signal
import stat
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import knnfast
from knnfast import Index

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def old_file(tmp_path):
    Index([[1], [2]]).save(path := tmp_path / "index")
    return path


def test_the_path_is_used_exactly_and_nothing_else_is_left(old_file):
    Index([[3]]).save(str(old_file))
    assert os.listdir(old_file.parent) == ["index"]
    assert knnfast.load(str(old_file)).data.tolist() == [[3]]


def save_past_a_size_limit(path, on_signal):
    code = f"""
import resource, signal, sys, numpy, knnfast
signal.signal(signal.SIGXFSZ, signal.{on_signal})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
knnfast.Index(numpy.zeros((10_000, 3))).save(sys.argv[1])
"""
    return subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)


@posix
def test_a_process_killed_while_it_writes(old_file):
    assert save_past_a_size_limit(old_file, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert knnfast.load(old_file).data.tolist() == [[1], [2]]


@posix
def test_a_write_that_runs_out_of_room(old_file):
    last_line = save_past_a_size_limit(old_file, "SIG_IGN").stderr.splitlines()[-1]
    assert last_line == f"OSError: [Errno {errno.EFBIG}] File too large: '{old_file}'"
    assert os.listdir(old_file.parent) == ["index"]
    assert knnfast.load(old_file).data.tolist() == [[1], [2]]


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_fault_when_the_bytes_reach_the_disk(old_file, fault):
    with mock.patch("os.fsync", side_effect=fault), pytest.raises(type(fault)):
        Index([[3]]).save(old_file)
    assert os.listdir(old_file.parent) == ["index"]
    assert knnfast.load(old_file).data.tolist() == [[1], [2]]


@posix
def test_a_link_and_the_files_mode_are_kept(old_file):
    old_file.chmod(0o640)
    (link := old_file.with_name("link")).symlink_to(old_file)
    Index([[3]]).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(old_file.stat().st_mode) == 0o640
    assert knnfast.load(old_file).data.tolist() == [[3]]


def test_an_error_names_the_path(tmp_path):
    index = Index(np.zeros((1, 1)))
    with pytest.raises(FileNotFoundError, match=r"absent.{1,2}index'"):
        index.save(tmp_path / "absent" / "index")
    with pytest.raises((IsADirectoryError, PermissionError), match=tmp_path.name):
        index.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        knnfast.load(tmp_path / "absent")
