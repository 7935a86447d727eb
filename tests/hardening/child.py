"""Running a check in an interpreter of its own, where a hang or a process limit harms no other."""

import os
import subprocess
import sys
from pathlib import Path

PATIENCE = 300  # seconds: only a hang should reach it, however busy the machine


def run_in_child(check, *arguments, **environment):
    call = f"from {check.__module__} import {check.__name__} as check; check(*{arguments!r})"
    code = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); {call}"
    done = subprocess.run(
        [sys.executable, "-P", "-X", "faulthandler", "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
