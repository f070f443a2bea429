"""Copies a model with the last bits of its weights changed. What that does to its outputs, rounding can do too."""

import math
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from ort_harness.errors import BadWorkload
from ort_harness.model import ort_format
from ort_harness.model.copies import copy_external_weights
from ort_harness.model.external import as_external
from ort_harness.model.files import read_content, read_model
from ort_harness.model.graph import Graph

NUDGE = 1e-6
"""Several times a float32's last bit, so that it tips a quantised value more readily than rounding does."""
_SUMMING = ("Conv", "MatMul", "Gemm", "Einsum", "LSTM", "GRU", "RNN", "Attention")
_SCALED = ("Quantize", "Dequantize", "QLinear", "QGemm", "QAttention", "Integer")
"""Both are parts of operators' names. Other operators' constants may be sizes or thresholds, and stay as they are."""


def save_nudged(original: Path, copy: Path) -> bool:
    """False if the model has no such weights, or cannot be read."""
    with suppress(OSError, BadWorkload, ValueError):
        content = read_content(original)
        graph = Graph(read_model(original, content))
        if weights := _weights_to_nudge(graph):
            copy.parent.mkdir(parents=True, exist_ok=True)
            if ort_format.matches(content):
                copy.write_bytes(content)
                offsets = ort_format.weight_offsets(content)
                for name in weights.keys() & offsets.keys():
                    _nudge_in_file(weights[name], copy, offsets[name])
            else:
                copy_external_weights(graph.model, original.parent, copy.parent)
                for weight in weights.values():
                    _nudge_onnx_weight(weight, copy.parent)
                onnx.save(graph.model, copy, format="protobuf")
            return True
    return False


def _weights_to_nudge(graph: Graph) -> dict[str, TensorProto]:
    """The float32 terms of sums, and the scales of quantised values."""
    nodes = [node for node in graph.nodes if any(part in node.op_type for part in _SUMMING + _SCALED)]
    # A weight's scale is multiplied by the one that DynamicQuantizeLinear finds for the activations.
    found_scales = [node.output[1] for node in nodes if node.op_type == "DynamicQuantizeLinear" and node.output[1:]]
    nodes += [reader for scale in found_scales for reader, _ in graph.readers(scale)]
    read = {name for node in nodes for name in node.input}
    return {name: each for name, each in graph.constants.items() if name in read and each.data_type == each.FLOAT}


def _nudge_onnx_weight(weight: TensorProto, folder: Path) -> None:
    if external := as_external(weight):
        # A location may lead out of the folder, to a file that was not copied and is the user's.
        if (file := (folder / external.location).resolve()).is_relative_to(folder.resolve()):
            _nudge_in_file(weight, file, external.offset)
    else:
        weight.raw_data = _nudged(numpy_helper.to_array(weight).reshape(-1)).tobytes()
        weight.ClearField("float_data")


def _nudge_in_file(weight: TensorProto, file: Path, offset: int) -> None:
    values = np.memmap(file, np.float32, "r+", offset, math.prod(weight.dims))
    values[:] = _nudged(values)


def _nudged(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Equal weights stay equal, since optimisers match them, as they do the scales of a Q/DQ pair."""
    random = np.random.default_rng(zlib.crc32(values.data))
    return values * (1 + np.float32(NUDGE) * (2 * random.random(values.size, np.float32) - 1))
