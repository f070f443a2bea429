"""The models that go into a bundle."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import numpy_helper

from ort_profiles.errors import BadData

MOST_STRUCTURAL_INTEGERS = 16
"""Enough for the pads of eight dimensions."""

_NOTES = ("doc_string", "metadata_props")
# Their other inputs decide shapes, so random values would break the model.
_SHAPING_OPERATORS = {"Resize", "Upsample", "Range", "Split", "OneHot"}


def load_model(path: Path) -> onnx.ModelProto:
    """With its external weights inside, and without the notes in which exporters leave source paths."""
    try:
        model = onnx.load(path)
    except (OSError, ValueError, DecodeError, onnx.checker.ValidationError) as error:
        raise BadData(f"Cannot read the run's model {path}: {error}. Put it back, or leave out --models.") from error
    for message in _messages(model):
        for field, _ in message.ListFields():
            if field.name in _NOTES:
                message.ClearField(field.name)
    return model


def randomise_weights(model: onnx.ModelProto) -> None:
    """Replace every constant but single numbers and the few integers and scales that give shapes."""
    messages, random = list(_messages(model)), np.random.default_rng(0)
    nodes = [message for message in messages if isinstance(message, onnx.NodeProto)]
    shaping = {name for node in nodes if node.op_type in _SHAPING_OPERATORS for name in node.input[1:] if name}
    kept = {id(message.indices) for message in messages if isinstance(message, onnx.SparseTensorProto)}
    for node in nodes:
        _randomise_attributes(node, random)
        if shaping.intersection(node.output):
            kept |= {id(attribute.t) for attribute in node.attribute if attribute.HasField("t")}
    for tensor in (message for message in messages if isinstance(message, onnx.TensorProto)):
        if tensor.data_type == onnx.TensorProto.STRING:
            raise BadData(f"The constant {tensor.name!r} holds text, which cannot be made random. Leave out --models.")
        values = numpy_helper.to_array(tensor)
        gives_shape = values.dtype == np.int64 and values.size <= MOST_STRUCTURAL_INTEGERS
        if values.size > 1 and not (gives_shape or tensor.name in shaping or id(tensor) in kept):
            tensor.CopyFrom(numpy_helper.from_array(_like(values, random), tensor.name or None))


def _randomise_attributes(node: onnx.NodeProto, random: np.random.Generator) -> None:
    for attribute in node.attribute:
        longest = max(len(attribute.floats), len(attribute.ints), len(attribute.strings))
        if attribute.name == "value_floats" and longest > 1:
            attribute.floats[:] = _like(np.array(attribute.floats), random).tolist()
        elif (
            node.domain == "ai.onnx.ml"
            or attribute.name == "ep_cache_context"
            or longest > 4 * MOST_STRUCTURAL_INTEGERS
        ):
            raise BadData(
                f"{node.op_type!r} keeps what it learnt in attributes, which cannot be made random. Leave out --models."
            )


def _like(values: Any, random: np.random.Generator) -> Any:
    """Values of about the same size and sign, so that variances stay positive and indices in range."""
    numbers = values.astype(np.float64)
    if values.dtype.kind == "b" or "int" in values.dtype.name:
        low, high = (int(np.clip(bound, -(2**62), 2**62)) for bound in (numbers.min(), numbers.max()))
        return random.integers(low, high, values.shape, endpoint=True).astype(values.dtype)
    finite = np.abs(numbers[np.isfinite(numbers)])
    scale = 2.0 ** np.round(np.log2(np.median(finite[finite > 0]))) if finite.any() else 0.0
    signs = 1 if (numbers >= 0).all() else random.choice([-1, 1], values.shape)
    return (scale * signs * random.uniform(0.5, 1.5, values.shape)).astype(values.dtype)


def _messages(message: Message) -> Iterator[Message]:
    """The message and all inside it: subgraphs, functions and attributes too."""
    yield message
    for field, value in message.ListFields():
        if field.message_type and field.name not in _NOTES:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _messages(inner)
