"""``knnfast run``, and what else needs a fresh process."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import knnfast


@pytest.fixture
def python(tmp_path):
    def run(source, *arguments):
        (tmp_path / "program.py").write_text(source, "utf-8")
        environment = os.environ | {"PYTHONPATH": str(Path(knnfast.__file__).parents[1])}
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_arguments_and_status_pass_through_and_no_library_is_imported(python, program):
    source = """import sys
print(__name__, sys.argv[1:], {"scipy", "sklearn", "pykdtree", "joblib"} & set(sys.modules))
sys.exit(7)"""
    run = python(source, "-m", "knnfast", "run", *program, "--report", "-m", "--", "-h")
    assert run.stdout == "__main__ ['--report', '-m', '--', '-h'] set()\n"
    assert (run.returncode, run.stderr) == (7, "")


def test_the_programs_errors_are_its_own(python):
    run = python("raise ValueError('mine')", "-m", "knnfast", "run", "--report", "program.py")
    assert run.returncode == 1
    assert "ValueError: mine\nknnfast replaced nothing" in run.stderr


@pytest.mark.parametrize(
    ("program", "words"),
    [([], "needs a script"), (["a.py"], "a.py: No such"), (["-m", "a"], "'a'")],
)
def test_a_missing_program(python, program, words):
    run = python("", "-m", "knnfast", "run", *program)
    assert run.returncode == 2
    assert words in run.stderr


def test_the_report_has_workers_and_fallbacks(python):
    source = """
import multiprocessing
from scipy.spatial import cKDTree

def search():
    cKDTree([[0], [1]]).query([1])

if __name__ == "__main__":
    search()
    for method in multiprocessing.get_all_start_methods():
        worker = multiprocessing.get_context(method).Process(target=search)
        worker.start()
        worker.join()
    print(1 + len(multiprocessing.get_all_start_methods()))

    import knnfast.neighbors  # which imports scikit-learn in the midst of its own import
    from sklearn.neighbors import KDTree, NearestNeighbors
    NearestNeighbors(metric="precomputed").fit([[0, 1], [1, 0]])
    KDTree([[0]]).get_arrays()
"""
    run = python(source, "-m", "knnfast", "run", "--report", "program.py")
    times = int(run.stdout)
    assert re.search(rf"scipy.spatial.cKDTree\n +{times}  built\n +{times}  query\n", run.stderr)
    assert "1  fell back to scikit-learn: metric='precomputed'" in run.stderr
    assert "1  fell back to scikit-learn: only it has get_arrays" in run.stderr
    assert re.search("not used: .*scipy.spatial.KDTree", run.stderr)


def test_joblibs_kept_workers_follow_the_patch(python):
    source = """
import joblib, knnfast

def whose():
    from pykdtree.kdtree import KDTree
    return KDTree.__module__.partition(".")[0]

def show():
    print(whose(), *set(joblib.Parallel(2)(joblib.delayed(whose)() for _ in range(4))))

show()
with knnfast.patch():
    show()
show()
"""
    run = python(source, "program.py")
    assert run.stdout == "pykdtree pykdtree\nknnfast knnfast\npykdtree pykdtree\n", run.stderr
