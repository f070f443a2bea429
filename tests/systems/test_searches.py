"""A few whole commands, for systems where most other tests cannot run or take too long. None of them times anything."""

import zipfile

import pytest

from models import REGRESSIONS, gaps
from ort_common.system import IS_LINUX, IS_WINDOWS, NAME
from ort_common.system.cores import architecture

pytestmark = [
    pytest.mark.wheels,
    pytest.mark.skipif(IS_LINUX and architecture() == "x86_64", reason="tests/commands covers this system"),
]
QUICKLY = ["--releases-only", "--device=cpu", "--python=3.11", "--threads=1"]
PROGRAM = """
import numpy as np, onnxruntime as ort, sys
session = ort.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
(first,) = session.get_inputs()
print("✓", session.run(None, {first.name: np.ones(first.shape, np.float32)})[0].shape)
"""


def test_a_changed_output_is_traced_and_shared(product):
    model = REGRESSIONS / "maxpool_ceil.onnx"
    result = product.json("run", "1.20.0", "1.21.0", "-w", model, "--metric=output", *QUICKLY)
    assert gaps(result) == [("1.20.1", "1.21.0")]
    assert "changed shape" in str(result["findings"])
    product("bundle", "shared.zip")
    with zipfile.ZipFile(product.folder / "shared.zip") as bundle:
        assert not [
            name for name in bundle.namelist() if "\\" in name or product.folder.name.encode() in bundle.read(name)
        ]
        issue = bundle.read("issue.md").decode()
    assert {"macOS": "Mac"}.get(NAME, NAME) in issue
    assert {"x86_64": "X64", "aarch64": "ARM64"}[architecture()] in issue


def test_a_crash_is_traced(product):
    result = product.json("run", "1.16.3", "1.17.0", "-w", REGRESSIONS / "matmul_bn.onnx", "--metric=crash", *QUICKLY)
    assert gaps(result) == [("1.16.3", "1.17.0")]
    assert "stage 'matmul_bn' raised" in str(result["findings"] + result["notes"])


def test_a_programs_changed_output_is_traced(product):
    product.write("my app.py", PROGRAM)
    command = ["python", "my app.py", REGRESSIONS / "maxpool_ceil.onnx"]
    result = product.json("run", "1.20.1", "1.21.0", "--metric=output", *QUICKLY, "--", *command)
    assert gaps(result) == [("1.20.1", "1.21.0")]
    assert "changed shape" in str(result["findings"])


def test_a_program_that_dies_is_traced(product):
    crash = "import faulthandler, onnxruntime as ort; ort.__version__ > '1.21' and faulthandler._read_null()"
    result = product.json("run", "1.20.1", "1.21.0", "--metric=crash", *QUICKLY, "--", "python", "-c", crash)
    assert gaps(result) == [("1.20.1", "1.21.0")]
    assert ("STATUS_ACCESS_VIOLATION" if IS_WINDOWS else "SIGSEGV") in str(result["findings"] + result["notes"])


@pytest.mark.skipif(IS_LINUX, reason="Linux has all of these")
@pytest.mark.parametrize("option", ["--scheduler=tcp://127.0.0.1:1", "--gcc=12", "--build-flag=--a", "--archives=."])
def test_what_only_linux_has_is_refused_at_once(product, option):
    assert "Linux" in product("run", "1.20.1", "1.21.0", option, status=2).stderr
