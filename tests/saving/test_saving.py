"""Whatever happens to a save, the path holds a whole index."""

import errno
import os
import signal
import stat
import subprocess
import sys
import tempfile
import tracemalloc
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import knnfast
from knnfast import Index
from knnfast._saving import archive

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


@pytest.fixture
def folder_of_a_plain_user():
    """Root may write to anything."""
    is_root = os.name == "posix" and os.geteuid() == 0
    Index([[0]]).save(os.devnull)  # imports, while the sources can be read
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        if is_root:
            os.seteuid(65534)
        yield Path(folder)
        if is_root:
            os.seteuid(0)


def test_a_read_only_file_is_not_replaced(folder_of_a_plain_user):
    (path := folder_of_a_plain_user / "index").write_text("old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="index"):
        Index([[3]]).save(path)
    assert path.read_text() == "old"


def test_a_new_file_gets_the_permissions_of_its_folder(tmp_path):
    """On Windows they come from the folder that it was created in."""
    (plain := tmp_path / "plain").touch()
    with mock.patch.object(Path, "replace", autospec=True, side_effect=Path.replace) as replace:
        Index([[3]]).save(path := tmp_path / "index")
    assert replace.call_args.args[0].parent.samefile(tmp_path)
    assert path.stat().st_mode == plain.stat().st_mode


@posix
def test_a_file_that_is_open_for_appending_is_appended_to(tmp_path):
    (log := tmp_path / "log").write_bytes(b"old")
    with log.open("ab") as file:
        Index([[3]]).save(f"/dev/fd/{file.fileno()}")
    assert log.read_bytes()[:3] == b"old"
    log.write_bytes(log.read_bytes()[3:])
    assert knnfast.load(log).data.tolist() == [[3]]


def test_a_member_longer_than_zipfile_reads_at_once_is_held_once(tmp_path, monkeypatch):
    points = np.arange(1e6)
    archive.write_arrays(tmp_path / "large", {"points": points})
    monkeypatch.setattr(zipfile.ZipExtFile, "MAX_N", 2**20)
    tracemalloc.start()
    with archive.read_arrays(tmp_path / "large") as arrays:
        read = arrays["points"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.2 * points.nbytes
    assert np.array_equal(read, points)


def test_an_error_names_the_path(tmp_path):
    index = Index(np.zeros((1, 1)))
    with pytest.raises(FileNotFoundError, match=r"absent.{1,2}index'"):
        index.save(tmp_path / "absent" / "index")
    with pytest.raises((IsADirectoryError, PermissionError), match=tmp_path.name):
        index.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        knnfast.load(tmp_path / "absent")
