"""Real inputs leave only when asked, and a bundle without them says so."""

import subprocess
import zipfile

import numpy as np
import onnx
import pytest

from ort_harness.workload.loading import Overrides, load_plan

MODEL = '<ir_version: 8, opset_import: ["" : 13]> g (float[n] x) => (float[n] y) { y = Relu(x) }'
SECRET = np.float32(1234.5678)


def bundled(product, *options):
    product("bundle", "out.zip", "--models", *options)
    folder = product.folder / f"unpacked{len(options)}"
    with zipfile.ZipFile(product.folder / "out.zip") as archive:
        archive.extractall(folder)
        return folder, b"".join(map(archive.read, archive.namelist()))


@pytest.fixture
def measured(product):
    onnx.save(onnx.parser.parse_model(MODEL), product.folder / "relu.onnx")
    (product.folder / "real").mkdir()
    for size in (3, 5):
        np.savez(product.folder / "real" / f"{size}.npz", x=np.full(size, SECRET))
    product("compare", "1.20.1", "1.20.1", "-w", "relu.onnx", "--data", "real", "--metric=output", "--python=3.10")


def test_inputs_are_packed_only_when_asked_and_only_as_they_were_measured(product, measured, runtime_of, tmp_path):
    def reproduced(folder):
        return subprocess.check_output([runtime_of("1.20.1").python, folder / "repro.py"], text=True)

    folder, everything = bundled(product)
    assert SECRET.tobytes() not in everything
    assert all(
        "relu.x were measured, and are left out" in (folder / name).read_text()
        for name in ("workload.toml", "issue.md")
    )

    assert "shape (1,), checksum 1, first values [1.]" in reproduced(folder)

    folder, everything = bundled(product, "--inputs")
    assert b"and are left out" not in everything
    plan = load_plan(folder / "workload.toml", Overrides(), builtin_folder=tmp_path, scratch=tmp_path)
    assert [np.load(file).tolist() for file in plan.stages[0].inputs[0].files] == [[SECRET] * 3, [SECRET] * 5]
    assert [line[:30] for line in reproduced(folder).splitlines()] == [
        f"onnxruntime 1.20.1: shape ({n},)" for n in (3, 5)
    ]

    np.savez(product.folder / "real" / "3.npz", x=np.zeros(3))
    assert "that the run measured" in product("bundle", "out.zip", "--inputs", status=2).stderr
