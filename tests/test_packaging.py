import json
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from models import REGRESSIONS, gaps

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_it_bisects_and_bundles(product, source):
    def call(*command):
        return subprocess.check_output(command, cwd=product.folder, text=True)

    if source == "wheel":
        call(find_uv_bin(), "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", ".", ROOT)
    requirement = next(product.folder.glob("*.whl"), f"git+{ROOT.as_uri()}")
    call(find_uv_bin(), "venv", "--quiet", "--python", sys.executable, "tool")
    call(find_uv_bin(), "pip", "install", "--quiet", "--python", "tool", requirement)
    options = [
        "-w",
        REGRESSIONS / "pad_avgpool.onnx",
        "--metric=output",
        "--device=cpu",
        "--python=3.10",
        "--releases-only",
    ]
    result = json.loads(call("tool/bin/ort-bisect", "run", "1.19.2", "1.20.0", *options, "--json"))
    assert gaps(result) == [("1.19.2", "1.20.0")]
    assert "repro.py" in call("tool/bin/ort-bisect", "bundle", "out.zip")


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "ort_bisect", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Examples:" in done.stdout
    assert "click" in imported
    assert not imported & {"numpy", "onnx", "git", "pydantic", "sqlite_utils", "rich"}
