"""A CUDA graph replays onto fixed addresses. `ORT_BISECT_TEST_OPTIONS` adds options, as in test_gpu.py."""

import os
import shlex

import numpy as np
import pytest

from models import write_model
from ort_harness.process import gpu

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not gpu.describe(), reason="no NVIDIA GPU")]

STAGES = """
import itertools, numpy as np
fed, checked = itertools.count(), itertools.count()
def feed(_):
    return np.full(4096, next(fed) % 1000, np.float32)
def check(inputs):
    np.testing.assert_array_equal(inputs["y"], 8 * (next(checked) % 1000) + 7)
"""
WORKLOAD = """
seconds = 0.05
[[stage]]
function = "stages.py:feed"
[[stage]]
name = "before"
model = "model.onnx"
[[stage]]
name = "replayed"
model = "model.onnx"
provider_options.cuda.enable_cuda_graph = {}
[[stage]]
name = "after"
model = "model.onnx"
[[stage]]
function = "stages.py:check"
"""


def test_every_item_gets_its_own_result_from_a_cuda_graph(product):
    """The last stage fails on any stale value, also while all stages are at work together."""
    graph = "(float[4096] x) => (float[4096] y) { twice = Add(x, x) y = Add(twice, one) }"
    write_model(product.folder / "model.onnx", graph, one=np.ones(4096, np.float32))
    product.write("stages.py", STAGES)
    plain, replayed = (product.write(f"{on}.toml", WORKLOAD.format(on)) for on in ("false", "true"))
    options = ["--device=cuda", "--min-effect=300", *shlex.split(os.environ.get("ORT_BISECT_TEST_OPTIONS", ""))]
    result = product.json("compare", "1.27.0", "1.27.0", "-w", plain, "--bad-workload", replayed, *options)
    print(result["summary"], *(each["text"] for each in result["findings"]), *result["notes"], sep="\n")
    assert result["verdict"] in ("none", "improvement")
    assert "output-changed" not in [each["kind"] for each in result["findings"]]
    assert any("enable_cuda_graph" in each["subject"] for each in result["findings"])
    assert not any("leak" in note for note in result["notes"])
