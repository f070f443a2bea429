import json
import re
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import pytest
from uv import find_uv_bin

from models import REGRESSIONS, gaps
from ort_bisect import api

ROOT = Path(__file__).parent.parent


@pytest.fixture
def call(product):
    return lambda *command: subprocess.check_output(command, cwd=product.folder, text=True)


def install(call, requirement):
    call(find_uv_bin(), "venv", "--quiet", "--python", sys.executable, "tool")
    call(find_uv_bin(), "pip", "install", "--quiet", "--python", "tool", requirement)


@pytest.mark.wheels
def test_it_installs_from_its_git_url(call):
    install(call, f"git+{ROOT.as_uri()}")
    assert "version" in call("tool/bin/ort-bisect", "--version")


@pytest.mark.wheels
def test_installed_from_its_wheel_it_bisects_and_bundles(product, call):
    call(find_uv_bin(), "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", ".", ROOT)
    (wheel,) = product.folder.glob("*.whl")
    assert "ort_builds/native/shim/table.c" in zipfile.ZipFile(wheel).namelist()
    install(call, wheel)
    options = [
        "-w",
        REGRESSIONS / "pad_avgpool.onnx",
        "--metric=output",
        "--device=cpu",
        "--python=3.10",
        "--releases-only",
        "--no-remedies",
    ]
    result = json.loads(call("tool/bin/ort-bisect", "run", "1.19.2", "1.20.0", *options, "--json"))
    assert gaps(result) == [("1.19.2", "1.20.0")]
    assert "repro.py" in call("tool/bin/ort-bisect", "bundle", "out.zip")


def test_the_api_has_the_names_that_type_checkers_are_told_of():
    told = re.findall(r"^    from (\S+) import \w+ as (\w+)$", Path(api.__file__).read_text(), re.MULTILINE)
    assert {name: getattr(import_module(home), name) for home, name in told} == {
        name: getattr(api, name) for name in dir(api)
    }


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "ort_bisect", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Examples:" in done.stdout
    assert "click" in imported
    assert not imported & {"numpy", "onnx", "git", "pydantic", "sqlite_utils", "rich"}
