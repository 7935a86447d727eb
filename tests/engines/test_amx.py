"""Few machines have AMX, so its tile and its check of itself also run on a model of it."""

import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CORE = HERE.parents[1] / "knnfast" / "_core"


@pytest.mark.skipif(not shutil.which("cc") or not CORE.is_dir(), reason="needs cc and the sources")
@pytest.mark.parametrize("faulty", [0, 1])
def test_the_tile_agrees_unless_the_instructions_are_faulty(tmp_path, faulty):
    model = tmp_path / "model"
    options = [f"-I{CORE}", "-DTARGET=amx", f"-DFAULT={faulty}", "-o", model, "-lm"]
    subprocess.run(["cc", HERE / "amx_model.c", *options], check=True)
    assert subprocess.run([model], check=False).returncode == faulty
