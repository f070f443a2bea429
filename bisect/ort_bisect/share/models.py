"""The models that go into a bundle."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import numpy_helper

from ort_bisect.share.measured_files import read_measured
from ort_bisect.share.redaction import Redactor
from ort_harness.model import ort_format
from ort_harness.model.signature import external_tensors, messages
from ort_profiles.bundle import MAX_BYTES
from ort_profiles.errors import BadData

MOST_STRUCTURAL_INTEGERS = 16
"""Enough for the pads of eight dimensions."""

_NOTES = ("doc_string", "metadata_props", "denotation", "producer_name", "producer_version", "training_info")
_TWO_FOLDERS = re.compile(r"/[^/]+/\w|:\\\w|://")
_KEYWORDS = ("onnx.AttributeProto.name", "onnx.AttributeProto.ref_attr_name", "onnx.FunctionProto.attribute")
_TEXT_VALUES = ("s", "strings", "string_data")
# Their other inputs decide shapes, so random values would break the model.
_SHAPING_OPERATORS = {"Resize", "Upsample", "Range", "Split", "OneHot"}


def load_model(path: Path, workload: dict[str, Any]) -> onnx.ModelProto:
    """The model that this stored workload measured, with its external weights inside."""
    if ort_format.matches(stored := read_measured(path, workload)):
        raise BadData(
            f"{path} is in ORT's own format, whose notes cannot be removed. Leave out the models, and send it apart."
        )
    model = onnx.load_from_string(stored)
    places = [(tensor, path.parent / place["location"], place) for tensor, place in external_tensors(model)]
    if sum(file.stat().st_size for file in {path, *(file for _, file, _ in places)} if file.is_file()) >= MAX_BYTES:
        raise BadData(f"{path} is over a bundle's {MAX_BYTES >> 30} GiB. Leave out the models, and send it apart.")
    content = cache(lambda file: read_measured(file, workload))
    for tensor, file, place in places:
        start, length = int(place.get("offset", 0)), int(place.get("length", 0))
        tensor.raw_data = content(file)[start : start + length if length else None]
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return model


def remove_notes(model: onnx.ModelProto) -> None:
    """Those that exporters leave."""
    model.DiscardUnknownFields()
    model.ClearField("domain")
    for message in messages(model):
        for name in set(message.DESCRIPTOR.fields_by_name).intersection(_NOTES):
            message.ClearField(name)


def redact_model(model: onnx.ModelProto, redactor: Redactor) -> None:
    """Remove its notes, and give names the aliases that they have in the shared profiles."""
    remove_notes(model)
    for message in messages(model):
        for field in message.DESCRIPTOR.fields:
            if field.name == "external_data":
                message.ClearField(field.name)
            elif field.name in _TEXT_VALUES or (field.type == field.TYPE_STRING and field.full_name not in _KEYWORDS):
                _redact_field(message, field.name, redactor)
        if isinstance(message, onnx.GraphProto):
            message.name = "graph"


def _redact_field(message: Message, field: str, redactor: Redactor) -> None:
    def safe(text: str | bytes) -> str | bytes:
        if isinstance(text, str):
            return redactor.name(text)
        # Values decide what a model computes, so only what may be a path is touched: no token, and no vocabulary file.
        decoded = text.decode(errors="replace")
        may_be_path = decoded.isprintable() and "\ufffd" not in decoded and _TWO_FOLDERS.search(decoded)
        return redactor.name(decoded).encode() if may_be_path and len(text) <= 4096 else text

    value = getattr(message, field)
    if not isinstance(value, str | bytes):
        value[:] = list(map(safe, value))
    elif value:
        setattr(message, field, safe(value))


def randomise_weights(model: onnx.ModelProto) -> None:
    """Replace every constant but single numbers and the few integers and scales that give shapes."""
    inside, random = list(messages(model)), np.random.default_rng(0)
    nodes = [message for message in inside if isinstance(message, onnx.NodeProto)]
    shaping = {name for node in nodes if node.op_type in _SHAPING_OPERATORS for name in node.input[1:] if name}
    kept = {id(message.indices) for message in inside if isinstance(message, onnx.SparseTensorProto)}
    for node in nodes:
        _randomise_attributes(node, random)
        if shaping.intersection(node.output):
            kept |= {id(attribute.t) for attribute in node.attribute if attribute.HasField("t")}
    for tensor in (message for message in inside if isinstance(message, onnx.TensorProto)):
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
