import numpy as np
import onnx

from models import write_model
from ort_common.devices import TENSORRT
from ort_harness.process.engine_cache import with_engine_cache

STAGE = '[[stage]]\nmodel = "model.onnx"\nproviders = "tensorrt"\n'


def test_whatever_shapes_an_engine_gives_it_another_folder(plan_from, tmp_path):
    def save(operator="Mul", weight=2):
        graph = f"(float[N] x) => (float[N] y) {{ y = {operator}(x, w) }}"
        path = write_model(tmp_path / "model.onnx", graph, w=np.array([weight], np.float32))
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0, location="weights")

    def folder(more=""):
        (stage,) = with_engine_cache(plan_from(STAGE + more), tmp_path / "environment", {}).stages
        return stage.provider_options[TENSORRT.provider]["trt_engine_cache_path"]

    save()
    first = folder()
    assert first == folder("inputs.x.range = [0, 1]")
    others = [folder("inputs.x.shape = [8]"), folder("provider_options.tensorrt.trt_fp16_enable = true")]
    for change in ({}, {"weight": 3}, {"operator": "Add"}):
        save(**change)
        others += [folder(), folder('provider_options.tensorrt.trt_engine_cache_path = "mine"')]
    assert others.count(first) == 1
    assert len(set(others)) == len(others)
    assert (tmp_path / others[-1]).parent == tmp_path / "mine"
