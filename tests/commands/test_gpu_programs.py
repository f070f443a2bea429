"""An unchanged Python program on an NVIDIA GPU."""

import os
import shlex

import pytest

from models import REGRESSIONS
from ort_common.devices import CUDA
from ort_harness.process import gpu

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not gpu.describe(), reason="no NVIDIA GPU")]

PROGRAM = f"""
import numpy as np, onnxruntime as ort
session = ort.InferenceSession({str(REGRESSIONS / "convnet.onnx")!r}, providers={CUDA.providers!r})
(image,) = session.get_inputs()
for _ in range(50):
    session.run(None, {{image.name: np.ones(image.shape, np.float32)}})
"""


def test_a_program_whose_session_loses_the_gpu_is_caught(product):
    product.write("app.py", PROGRAM)
    good = product.write("good.toml", 'command = "python app.py"')
    bad = product.write("bad.toml", 'command = "python app.py"\nenv.CUDA_VISIBLE_DEVICES = ""')
    options = ["-w", good, "--bad-workload", bad, "--min-effect=100"]
    more = shlex.split(os.environ.get("ORT_BISECT_TEST_OPTIONS", ""))
    result = product.json("compare", "1.27.0", "1.27.0", *options, *more, status=(0, 1, 3))
    print(result["summary"], *(each["text"] for each in result["findings"]), *result["notes"], sep="\n")
    lost = [note for note in result["notes"] if f"'convnet' did not get {CUDA.provider}" in note]
    assert lost and all("1.27.0 (2)" in note for note in lost)
    assert result["findings"][0]["kind"] == "provider-fallback"
    assert "convnet, calls" in [row["name"] for row in result["comparisons"][0]["rows"]]
