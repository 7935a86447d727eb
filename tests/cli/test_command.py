"""The command as a whole: what it needs installed, and what it shows on a terminal."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from knnfast._base import simd
from knnfast._core.base import TARGETS
from knnfast._version import __version__
from knnfast.cli import EXTRA_PACKAGES, _check, _demo, _progress, main
from tests.cli.tables import join, pets


def run_with_numpy_alone(*arguments):
    hidden = [*EXTRA_PACKAGES, "pandas", "scipy", "sklearn"]
    program = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({hidden}));"
        "runpy.run_module('knnfast', run_name='__main__')"
    )
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


def in_shell(script):
    """Run a script in which ``knnfast`` is the command."""
    command = ["sh", "-c", 'knnfast() { "$0" -m knnfast "$@"; }; ' + script, sys.executable]
    environment = os.environ | {"PYTHONPATH": str(Path(_demo.__file__).parents[2])}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@posix
@pytest.mark.parametrize(("redirection", "kept"), [(">>", "old\n"), (">", "")])
def test_standard_output_by_name_is_written_where_it_stands(knnfast, save, redirection, kept):
    save("t.csv", join(pets()))
    save("log", "old\n")
    command = "predict t.csv t.csv -k 1"
    in_shell(f"{{ echo before; knnfast {command} -o /dev/stdout; echo after; }} {redirection} log")
    assert Path("log").read_text() == f"{kept}before\n{knnfast.text(command)}after\n"


@posix
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate t.csv >&-", "standard output is closed"),
        ("predict t.csv t.csv -o /dev/stdout >&-", "/dev/stdout"),
        ("info 1< t.csv", "Bad file descriptor"),
    ],
)
def test_unwritable_standard_output_takes_one_line(save, command, message):
    save("t.csv", join(pets()))
    result = in_shell(f"knnfast {command}")
    [line] = result.stderr.splitlines()
    assert result.returncode == 2
    assert message in line


@posix
def test_an_output_file_needs_no_standard_streams(knnfast, save):
    save("t.csv", join(pets()))
    assert in_shell("knnfast predict t.csv t.csv -o out.csv >&- 2>&-").returncode == 0
    assert Path("out.csv").read_text() == knnfast.text("predict t.csv t.csv")


def test_demo_needs_numpy_alone():
    result = run_with_numpy_alone("demo", "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert 0 < report["error_rate"] < 0.15
    assert report["rows_per_second"] > 0


def test_missing_extra_is_named():
    result = run_with_numpy_alone("evaluate", "pets.csv")
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert 'pip install "knnfast[cli]"' in line


def test_demo_prints_the_report_and_the_speed(knnfast, monkeypatch):
    monkeypatch.setattr(_demo, "N_ROWS", 600)
    monkeypatch.setattr(_demo, "N_TESTED", 300)
    headings = {line.split()[0] for line in knnfast.text("demo").splitlines() if line}
    assert headings >= {"Data", "Classes", "k", "Error", "Recall", "Speed"}


def test_the_kernels_are_checked_on_every_instruction_set(knnfast):
    lines = knnfast.text("info --check").splitlines()[4:]
    assert [line.split(":")[0] for line in lines] == list(TARGETS)
    assert all(line.split()[1] == line.split()[3] for line in lines)


def test_a_wrong_kernel_is_named(monkeypatch, capsys):
    monkeypatch.setattr(_check, "METRICS", {})
    monkeypatch.setattr(_check, "select_k", lambda line, k: (line[:k], line[:k]))
    assert main(["info", "--check"]) == 2
    assert "select_k on portable" in capsys.readouterr().err


def test_amx_is_not_claimed_unless_its_tile_is_used(monkeypatch):
    monkeypatch.setattr(simd, "base", SimpleNamespace(get_target=lambda: "amx"))
    monkeypatch.setattr(simd, "tiles", lambda: ["portable", "vnni"])
    assert simd.instruction_set() == "avx512"


def test_info(knnfast, monkeypatch):
    monkeypatch.setenv("KNNFAST_NUM_THREADS", "3")
    version, instructions, threads, _ = knnfast.text("info").splitlines()
    assert (version, threads) == (f"knnfast {__version__}", "threads: 3")
    assert instructions.split()[-1] in ("portable", "avx2", "avx512", "amx", "neon")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(knnfast, save, monkeypatch, is_terminal):
    save("t.csv", join(pets()))
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    assert knnfast.json("evaluate t.csv")["n_test"] == 30
    assert ("of 11 steps done" in knnfast.err) == is_terminal
    assert bool(knnfast.err) == is_terminal
