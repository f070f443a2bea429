"""Says what the files of a piece give away. All of it is read from those files."""

import math
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from ort_bisect.share.allowed import is_from_an_index
from ort_bisect.share.harmless_options import is_harmless
from ort_bisect.share.learnt import learnt_attributes, listed_values
from ort_harness.model.constants import stored_tensors
from ort_harness.model.files import read_model
from ort_harness.model.walk import all_nodes, messages

_NUMBERED_NAME = re.compile(r"|graph|(node|tensor|weight|input|size)_\d+(_in)?(_\d+)?")
_NAMED = (onnx.GraphProto, onnx.NodeProto, onnx.TensorProto, onnx.ValueInfoProto, onnx.FunctionProto)
_PUBLIC_DOMAINS = re.compile(r"|(ai\.onnx|com\.microsoft|com\.ms)(\..*)?")


def describe_model(path: Path) -> str:
    model = read_model(path)
    numbers = texts = 0
    for tensor in stored_tensors(model):
        if tensor.data_type == onnx.TensorProto.STRING:
            texts += math.prod(tensor.dims)
        else:
            numbers += math.prod(tensor.dims)
    for _, attribute in learnt_attributes(model):
        if attribute.type in (onnx.AttributeProto.STRING, onnx.AttributeProto.STRINGS):
            texts += listed_values(attribute) or 1
        else:
            numbers += listed_values(attribute)
    held = [f"{numbers:,} of your weights and constants"] if numbers else []
    held += [f"{texts:,} of your labels and other texts"] if texts else []
    return f"the nodes, with {' and '.join(held)}" if held else "the nodes, and no weights"


def what_it_gives_away(workload: Path) -> list[str]:
    """Notes on what a written workload and its models reveal, beyond what the list of files says."""
    table = tomllib.loads(workload.read_text(encoding="utf-8"))
    stages = table["stage"]
    models = [read_model(workload.parent / stage["model"]) for stage in stages if "model" in stage]
    notes = []
    names = (each.name for model in models for each in messages(model) if isinstance(each, _NAMED))
    if not all(map(_NUMBERED_NAME.fullmatch, names)):
        notes.append("The models keep some of your names, which the regression or a function needs.")
    nodes = (node for model in models for node in all_nodes(model))
    if own := sorted({f"{n.domain}.{n.op_type}" for n in nodes if not _PUBLIC_DOMAINS.fullmatch(n.domain)}):
        notes.append(f"The models name your operators: {', '.join(own)}.")
    if options := list(dict.fromkeys(_private_options(table))):
        notes.append(f"{workload.name} holds the values of {', '.join(options)}. It did not show without them.")
    places = [stage["function"] for stage in stages if "function" in stage]
    places += [library for stage in stages for library in stage.get("custom_ops", [])]
    if places:
        notes.append(f"{workload.name} names code of yours, which was not copied: {', '.join(dict.fromkeys(places))}.")
    if not all(map(is_from_an_index, table.get("packages", []))):
        notes.append(f"{workload.name} holds the paths or URLs of your packages, with any password in them.")
    return notes or ["The files hold only what is listed: none of your nodes' names, paths, doc strings or metadata."]


def _private_options(table: dict[str, Any]) -> Iterator[str]:
    options = [(f"env.{name}", value) for name, value in table.get("env", {}).items()]
    for stage in table["stage"]:
        for given in (stage.get("session_options", {}), stage.get("config", {})):
            options += given.items()
        for given in stage.get("provider_options", {}).values():
            options += given.items()
    return (name for name, value in options if not is_harmless(name, value))
