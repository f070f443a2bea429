"""The models that go into a bundle."""

import io
import re
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import helper, numpy_helper

from ort_bisect.share.learnt import learnt_attributes
from ort_bisect.share.measured_files import read_measured
from ort_bisect.share.redaction import Redactor
from ort_harness.model import ort_format
from ort_harness.model.constants import constant_of
from ort_harness.model.edits import remove_notes
from ort_harness.model.external import embed, external_weights
from ort_harness.model.files import read_model
from ort_harness.model.walk import all_nodes, messages
from ort_profiles.bundle import MAX_BYTES
from ort_profiles.errors import BadData

MOST_STRUCTURAL_INTEGERS = 16
"""Enough for the pads of eight dimensions."""

_TWO_FOLDERS = re.compile(r"/[^/]+/\w|\\[^\\]+\\\w|:\\\w|://")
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
    model = read_model(path, stored)
    require_weights_beside(model, path)
    weights = external_weights(model)
    files = {path, *(path.parent / weight.location for weight in weights)}
    if sum(file.stat().st_size for file in files if file.is_file()) >= MAX_BYTES:
        raise BadData(f"{path} is over a bundle's {MAX_BYTES >> 30} GiB. Leave out the models, and send it apart.")
    content = cache(lambda file: read_measured(file, workload))
    embed(weights, path.parent, lambda file: io.BytesIO(content(file)))
    return model


def require_weights_beside(model: onnx.ModelProto, path: Path) -> None:
    """Refuses a model that points outside its folder, since it could have any file of the user's packed."""
    # Read as on Windows, where `\x` and `C:x` lead outside too, although neither is absolute.
    for place in (weight.location for weight in external_weights(model)):
        if PureWindowsPath(place).anchor or ".." in PureWindowsPath(place).parts:
            raise BadData(f"{path} takes weights from {place}, outside its folder. Save it with its weights beside it.")


def redact_values(model: onnx.ModelProto, redactor: Redactor) -> None:
    """Replaces the paths in its attributes and constants by aliases."""
    for message in messages(model):
        for field in _TEXT_VALUES:
            if field in message.DESCRIPTOR.fields_by_name:
                _redact_field(message, field, redactor)


def redact_model(model: onnx.ModelProto, redactor: Redactor) -> None:
    """Removes the model's notes, and replaces its names by the aliases that they have in the shared profiles."""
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
    """Replaces every constant but single numbers and the few integers and scales that give shapes."""
    nodes, random = all_nodes(model), np.random.default_rng(0)
    shaping = {name for node in nodes if node.op_type in _SHAPING_OPERATORS for name in node.input[1:] if name}
    kept = []
    for node in nodes:
        if tensor := constant_of(node):
            if not node.attribute[0].HasField("t"):
                node.attribute[0].CopyFrom(helper.make_attribute("value", tensor))
            if shaping.intersection(node.output):
                kept.append(node.attribute[0].t)
        if node.op_type == "Constant":
            _make_up_texts(node)
    _refuse_learnt_attributes(model)
    inside = list(messages(model))
    kept += [message.indices for message in inside if isinstance(message, onnx.SparseTensorProto)]
    # These tensors have no names and cannot be hashed, so they are told apart by identity.
    kept_ids = set(map(id, kept))
    for tensor in (message for message in inside if isinstance(message, onnx.TensorProto)):
        if tensor.data_type == onnx.TensorProto.STRING:
            raise BadData(f"The constant {tensor.name!r} holds text, which cannot be made random. Leave out --models.")
        values = numpy_helper.to_array(tensor)
        gives_shape = values.dtype == np.int64 and values.size <= MOST_STRUCTURAL_INTEGERS
        if values.size > 1 and not (gives_shape or tensor.name in shaping or id(tensor) in kept_ids):
            tensor.CopyFrom(numpy_helper.from_array(_random_like(values, random), tensor.name or None))


def _make_up_texts(constant: onnx.NodeProto) -> None:
    for attribute in constant.attribute:
        if attribute.s:
            attribute.s = b"text"
        attribute.strings[:] = [b"text%d" % place for place in range(len(attribute.strings))]


def _refuse_learnt_attributes(model: onnx.ModelProto) -> None:
    operators = [node.op_type for node in all_nodes(model) if node.domain == "ai.onnx.ml"]
    operators += [operator for operator, _ in learnt_attributes(model) if operator != "Constant"]
    if operators:
        raise BadData(
            f"{operators[0]!r} keeps text or what it learnt in attributes, which cannot be made random. "
            "Leave out --random-weights."
        )


def _random_like(values: Any, random: np.random.Generator) -> Any:
    """Values of about the same size and sign, so that variances stay positive and indices in range."""
    numbers = values.astype(np.float64)
    if values.dtype.kind == "b" or "int" in values.dtype.name:
        low, high = (int(np.clip(bound, -(2**62), 2**62)) for bound in (numbers.min(), numbers.max()))
        return random.integers(low, high, values.shape, endpoint=True).astype(values.dtype)
    finite = np.abs(numbers[np.isfinite(numbers)])
    scale = 2.0 ** np.round(np.log2(np.median(finite[finite > 0]))) if finite.any() else 0.0
    signs = 1 if (numbers >= 0).all() else random.choice([-1, 1], values.shape)
    return (scale * signs * random.uniform(0.5, 1.5, values.shape)).astype(values.dtype)
