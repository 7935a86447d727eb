"""Run a peer's installed, unchanged test files against a replacement.

A test calls `run_peer_tests`. By hand, this module is a pytest plugin::

    pytest -p tests.peer_swap --swap scipy.spatial=knnfast.spatial \\
        --pyargs scipy.spatial.tests.test_kdtree

``--swap PEER=MODULE`` offers each name in ``MODULE.__all__`` in place of the peer's. Only imports
written in the collected test files are redirected. The peer is not modified, so the algorithms that
its tests use as their reference keep its own search.

``--swap-xfail FILE`` reads lines of ``pattern  # reason``. A pattern matches ``file.py::test[id]``,
with ``*`` for any text, and the tests that it matches must fail.
"""

import builtins
import functools
import importlib
import json
import os
import re
import subprocess
import sys
import types
from collections import Counter
from pathlib import Path

import pytest


def run_peer_tests(swap, modules, xfail_file, folder):
    """Run the test ``modules`` in a new process, and fail if any of their tests does.

    Returns a Counter of the outcomes ("passed", "xfailed", "skipped") of only those tests that
    reached the replacement. ``folder`` is an empty one to work in.
    """
    report = Path(folder, "outcomes.json")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--disable-warnings"]
    command += ["-p", __name__, "-p", "no:cacheprovider", f"--swap={swap}"]
    command += [f"--swap-xfail={xfail_file}", f"--swap-report={report}", "--pyargs", *modules]
    search_path = [str(Path(__file__).parents[1]), *sys.path]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(search_path)}
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return Counter(json.loads(report.read_text()).values())


class StandIn(types.ModuleType):
    """A module of the peer, or a package above it, as the test files see it."""

    def __init__(self, name, swap):
        super().__init__(name)
        self._swap = swap
        self._real = importlib.import_module(name)

    def __getattr__(self, name):
        if self.__name__ == self._swap.peer and name in self._swap.replacements:
            return self._swap.replacements[name]
        if self._swap.leads_to_peer(child := f"{self.__name__}.{name}"):
            return StandIn(child, self._swap)
        return getattr(self._real, name)


class Swap:
    """Redirects the test files' imports, and records the tests that reach a replacement."""

    def __init__(self, peer, source):
        self.peer = peer
        self.test_files = set()
        self.outcomes = {}
        self.was_reached = False
        self.real_import = builtins.__import__
        theirs, ours = importlib.import_module(peer), importlib.import_module(source)
        self.replacements = {}
        for name in set(ours.__all__) & set(dir(theirs)):
            if getattr(ours, name) is getattr(theirs, name):
                raise pytest.UsageError(f"{source}.{name} is the peer's own object")
            self.replacements[name] = self.watch(getattr(ours, name))

    def leads_to_peer(self, name):
        return f"{self.peer}.".startswith(f"{name}.")

    def watch(self, target):
        """Note the calls of a function, the fits of an estimator or the building of a class."""
        if isinstance(target, type):
            method = "fit" if hasattr(target, "fit") else "__init__"
            setattr(target, method, self.watch(getattr(target, method)))
            return target

        @functools.wraps(target)
        def watched(*args, **kwargs):
            self.was_reached = True
            return target(*args, **kwargs)

        return watched

    def redirected_import(self, name, globals=None, locals=None, fromlist=(), level=0):
        module = self.real_import(name, globals, locals, fromlist, level)
        importer = (globals or {}).get("__file__")
        if importer in self.test_files and self.leads_to_peer(module.__name__):
            return StandIn(module.__name__, self)
        return module

    def pytest_sessionstart(self):
        builtins.__import__ = self.redirected_import

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path):
        self.test_files.add(str(module_path))

    def pytest_collection_modifyitems(self, config, items):
        path = config.getoption("--swap-xfail")
        for line in Path(path).read_text(encoding="utf-8").splitlines() if path else []:
            pattern, _, reason = map(str.strip, line.partition("#"))
            expression = re.compile(re.escape(pattern).replace(r"\*", ".*"))
            for item in items:
                if expression.fullmatch(short_id(item)):
                    item.add_marker(pytest.mark.xfail(reason=reason, strict=True))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self):
        self.was_reached = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if self.was_reached and (report.when == "call" or not report.passed):
            outcome = "xfailed" if hasattr(report, "wasxfail") else report.outcome
            self.outcomes[short_id(item)] = outcome
        return report

    def pytest_sessionfinish(self, session):
        builtins.__import__ = self.real_import
        if path := session.config.getoption("--swap-report"):
            Path(path).write_text(json.dumps(self.outcomes, indent=0))
        if not self.outcomes and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        counts = dict(Counter(self.outcomes.values()))
        terminalreporter.write_line(f"tests that reached the replacement: {counts or 'none'}")


def short_id(item):
    return f"{item.path.name}::{item.nodeid.split('::', 1)[1]}"


def pytest_addoption(parser):
    parser.addoption("--swap", metavar="PEER=MODULE", help="the module to replace, and by which")
    parser.addoption("--swap-xfail", metavar="FILE", help="the tests that must fail, with reasons")
    parser.addoption("--swap-report", metavar="FILE", help="where to write the outcomes as JSON")


def pytest_configure(config):
    if swap := config.getoption("--swap"):
        config.pluginmanager.register(Swap(*swap.split("=")))
