"""Finds which of a model's outputs are meant to be fed back to which of its inputs."""

import re
from collections.abc import Collection, Mapping

from onnx import NodeProto

from ort_harness.errors import BadWorkload, unknown
from ort_harness.model.signature import Signature, Tensor
from ort_harness.runner.common.decoders import PAST, PRESENT

StatePairs = dict[str, str]
"""By input, the output that feeds it."""

_CACHE_PREFIX = re.compile(rf"({PAST}|{PRESENT})([._]?key[._]?values?(?=[._]))?[._]?")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_BEFORE_OR_AFTER = {"in", "input", "prev", "old", "init", "initial", "out", "output", "new", "next", "updated", "n"}
_STATE_WORDS = {"state", "cache", "cached", "caches", "hidden", "cell", "memory", "mem", "h", "c"}
_LSTM_STATE = re.compile(r"^([hc])[0n]$")
_BESIDE_THE_DATA = re.compile(r"mask|position", re.IGNORECASE)
_PASSING_ON = ("Identity", "Cast")


def present_for(past: str, outputs: Collection[str]) -> str | None:
    """The output that is named as this input of a cache is, as `present.0.key` is for `past_key_values.0.key`."""
    if not past.startswith(PAST):
        return None
    place = _CACHE_PREFIX.sub("", past, count=1)
    named = (name for name in outputs if name.startswith(PRESENT) and _CACHE_PREFIX.sub("", name, count=1) == place)
    return next(named, None)


def cache_pairs(model: Signature) -> StatePairs:
    """By their names, or else where an output is an input with something appended."""
    outputs = [output.name for output in model.outputs]
    by_name = {each.name: found for each in model.inputs if (found := present_for(each.name, outputs))}
    if by_name:
        return by_name
    caches = {each.name for each in model.inputs if "float" in str(each.dtype) and len(each.dims or []) > 2}
    appending = ((appending_node(model, name), name) for name in outputs)
    return {fed: name for node, name in appending if node and (fed := _source(model, node.input[0])) in caches}


def appending_node(model: Signature, output: str) -> NodeProto | None:
    node = model.graph.maker(_source(model, output))
    return node if node and node.op_type == "Concat" else None


def _source(model: Signature, value: str) -> str:
    while (node := model.graph.maker(value)) and node.op_type in _PASSING_ON:
        value = node.input[0]
    return value


def recurrent_pairs(model: Signature) -> StatePairs:
    """By names such as `state` and `stateN`, `h0` and `hn`, or `cache_in` and `cache_out`."""
    outputs = {_stem(output.name): output for output in model.outputs}
    pairs = {}
    for tensor in model.inputs:
        stem = _stem(tensor.name)
        if _STATE_WORDS.intersection(stem) and stem in outputs and _keeps_its_shape(tensor, outputs[stem]):
            pairs[tensor.name] = outputs[stem].name
    # With nothing else to read, the model is a layer, and `hidden_states` is its data.
    has_data = any(each.name not in pairs and not _BESIDE_THE_DATA.search(each.name) for each in model.inputs)
    return pairs if has_data else {}


def _stem(name: str) -> tuple[str, ...]:
    words = (word.lower() for word in _WORDS.findall(_LSTM_STATE.sub(r"\1", name)))
    return tuple(word for word in words if word not in _BEFORE_OR_AFTER)


def _keeps_its_shape(tensor: Tensor, output: Tensor) -> bool:
    """Only a batch may be dynamic. Anything else could grow, or be a sequence that passes through a layer."""
    dynamic = [dim for dim in tensor.dims or [] if isinstance(dim, str)]
    return tensor.can_be_bound and tensor.dims is not None and len(dynamic) <= 1 and output.fits(tensor)


def named_pairs(model: Signature, given: Mapping[str, str]) -> StatePairs:
    """Those of a workload's `state`. A `*` stands for the same text in an input's name and in its output's."""
    outputs, pairs = {output.name: output for output in model.outputs}, {}
    for fed, source in given.items():
        pattern = re.compile(re.escape(fed).replace(r"\*", "(.*)", 1))
        matches = [match for name in model.takes if (match := pattern.fullmatch(name))]
        if not matches:
            raise BadWorkload(f"'state' is written INPUT = \"OUTPUT\", and {unknown('input', fed, list(model.takes))}")
        for match in matches:
            name = source.replace("*", "".join(match.groups()), 1)
            if name not in outputs:
                raise BadWorkload(f"in 'state', {unknown('output', name, list(outputs))}")
            if not outputs[name].fits(model.takes[match[0]]):
                raise BadWorkload(
                    f"output {outputs[name]} does not fit input {model.takes[match[0]]}. Correct that pair of 'state'."
                )
            pairs[match[0]] = name
    return pairs
