"""On real wheels."""

import shlex
import zipfile

import numpy as np
import onnx
import pytest

from models import REGRESSIONS, write_model
from ort_bisect import api

pytestmark = pytest.mark.wheels

ON_THE_CPU = ("--device", "cpu", "--python", "3.10", "--threads", "1")


def test_a_changed_output_comes_down_to_its_node_and_can_be_packed(product):
    write_model(
        product.folder / "private.onnx",
        """(float[1, 1, 5, 5] x) => (float[1, 1, ?, ?] y) {
            a = Mul(x, private)
            b = MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(a)
            y = Add(b, private) }""",
        private=np.float32(3),
    )
    arguments = "1.20.1", "1.21.0", "-w", "private.onnx", "--metric", "output", "--out", "small one", *ON_THE_CPU
    shrunk = product.json("shrink", *arguments)
    assert (shrunk["verdict"], shrunk["trials"], shrunk["confirmation"]["verdict"]) == ("shrunk", 1, "regression")
    assert shrunk["nodes"] == [{"op_type": "MaxPool", "stage": "private", "name": "the maker of b"}]
    model = onnx.load(product.folder / "small one" / "model.onnx")
    assert (len(model.graph.node), len(model.graph.initializer)) == (1, 0)
    assert 2 < np.abs(np.load(product.folder / "small one" / shrunk["files"][1]["name"])).max() <= 3

    product(*shlex.split(shrunk["bundle"])[1:])
    packed = zipfile.ZipFile(product.folder / "small one.zip").namelist()
    assert [sum(name.endswith(suffix) for name in packed) for suffix in (".onnx", ".npy")] == [1, 1]


def test_without_a_regression_nothing_is_written(tmp_path):
    model, out = REGRESSIONS / "maxpool_ceil.onnx", tmp_path / "small"
    options = api.Options(workload=model, metric="output", device="cpu", python="3.10", db=tmp_path / "runs.db")
    shrunk = api.shrink("1.20.1", "1.20.1", out=out, options=options)
    assert (shrunk.verdict, shrunk.exit_status, out.exists()) == ("none", 3, False)


def test_a_program_is_to_be_recorded_first(tmp_path):
    with pytest.raises(api.BAD_INPUT, match="ort-bisect record"):
        api.shrink("1.20.1", "1.21.0", out=tmp_path, options=api.Options(command=["python", "serve.py"]))


def test_a_variable_that_only_a_function_needed_goes_with_it(product):
    product.write("feed.py", "import os\nos.environ['TOKEN']\ndef feed(*_): return {}")
    stages = f'[[stage]]\nfunction = "feed.py:feed"\n[[stage]]\nmodel = "{REGRESSIONS / "pad_avgpool.onnx"}"'
    workload = product.write("w.toml", f'env.TOKEN = "planted"\n{stages}')
    shrunk = product.json("shrink", "1.19.2", "1.20.0", "--metric", "output", "-w", workload, *ON_THE_CPU)
    assert "planted" not in (product.folder / "shrunk/workload.toml").read_text()
    assert shrunk["notes"][0].startswith("The files hold only what is listed")
