"""The built-in workload: a video pipeline of three stages, sized for the device."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from boltons.fileutils import atomic_save
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from ort_common.devices import CUDA, DEVICES

# Old enough for every release from 1.12 on.
OPSET = 13
IR_VERSION = 8


@dataclass(frozen=True)
class _PipelineSize:
    height: int
    width: int
    side: int
    channels: int
    layers: int


CPU_SIZE = _PipelineSize(height=360, width=640, side=96, channels=32, layers=4)
# The upload must take a fair share of a frame's time, or there is no overlap to lose.
GPU_SIZE = _PipelineSize(height=2160, width=3840, side=640, channels=96, layers=8)
# Three thread pools that spin would mostly measure each other.
_CPU_SETTINGS: dict[str, Any] = {"config": {"session.intra_op.allow_spinning": "0"}}
# The default of this option changed between releases, and with it the convolutions' speed.
_CUDA_SETTINGS: dict[str, Any] = {"provider_options": {CUDA.name: {"cudnn_conv_use_max_workspace": "1"}}}


def workload_table(device: str, folder: Path) -> dict[str, Any]:
    """Writes the models into `folder`, and describes them as a workload file would."""
    settings = _CUDA_SETTINGS if DEVICES[device].needs_cuda else _CPU_SETTINGS
    folder.mkdir(parents=True, exist_ok=True)
    stages = []
    for name, model in models(device).items():
        path = folder / f"{name}.onnx"
        with atomic_save(str(path), part_file=uuid.uuid4().hex) as file:
            assert file
            file.write(model.SerializeToString())
        stages.append({"name": name, "model": str(path), **settings})
    return {"stage": stages}


def models(device: str) -> dict[str, onnx.ModelProto]:
    size = GPU_SIZE if DEVICES[device].is_gpu else CPU_SIZE
    return {"copy": _copy(size), "preprocess": _preprocess(size), "infer": _infer(size)}


def _copy(size: _PipelineSize) -> onnx.ModelProto:
    shape = [1, 3, size.height, size.width]
    nodes = [
        helper.make_node("Cast", ["frame"], ["floats"], "cast", to=TensorProto.FLOAT),
        helper.make_node("Mul", ["floats", "scale"], ["image"], "scale"),
    ]
    frame = helper.make_tensor_value_info("frame", TensorProto.UINT8, shape)
    return _model(nodes, frame, _floats("image", shape), {"scale": np.array(1 / 255, np.float32)})


def _preprocess(size: _PipelineSize) -> onnx.ModelProto:
    height = size.side * size.height // size.width
    margin = (size.side - height) // 2
    nodes = [
        helper.make_node("Resize", ["image", "", "", "sizes"], ["resized"], "resize", mode="linear"),
        helper.make_node("Pad", ["resized", "pads"], ["square"], "pad"),
    ]
    constants = {
        "sizes": np.array([1, 3, height, size.side], np.int64),
        "pads": np.array([0, 0, margin, 0, 0, 0, margin, 0], np.int64),
    }
    image, square = _floats("image", [1, 3, size.height, size.width]), _floats("square", [1, 3, size.side, size.side])
    return _model(nodes, image, square, constants)


def _infer(size: _PipelineSize) -> onnx.ModelProto:
    random = np.random.RandomState(0)
    nodes, weights, value, depth = [], {}, "square", 3
    for layer in range(size.layers):
        kernel = random.normal(0, (2 / (9 * depth)) ** 0.5, (size.channels, depth, 3, 3))
        weights[f"w{layer}"] = kernel.astype(np.float32)
        nodes.append(helper.make_node("Conv", [value, f"w{layer}"], [f"c{layer}"], f"conv{layer}", pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"c{layer}"], [f"r{layer}"], f"relu{layer}"))
        value, depth = f"r{layer}", size.channels
    nodes.append(helper.make_node("GlobalAveragePool", [value], ["scores"], "pool"))
    square, scores = _floats("square", [1, 3, size.side, size.side]), _floats("scores", [1, size.channels, 1, 1])
    return _model(nodes, square, scores, weights)


def _floats(name: str, shape: list[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def _model(
    nodes: list[onnx.NodeProto],
    takes: onnx.ValueInfoProto,
    gives: onnx.ValueInfoProto,
    weights: dict[str, NDArray[Any]],
) -> onnx.ModelProto:
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, gives.name, [takes], [gives], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
