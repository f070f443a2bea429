"""Finds what a model keeps of its training outside its tensors: in attributes, as tree ensembles and tokenizers do."""

import re
from collections.abc import Iterator
from functools import cache

import onnx.defs
from onnx import AttributeProto, ModelProto, NodeProto

from ort_harness.model.walk import all_nodes

MOST_SETTING_VALUES = 64
"""A longer list is learnt, whatever it is called."""

_LISTS_OF_SETTINGS = {"activations", "activation_alpha", "activation_beta", "activation_params", "scales"}
_FREE_TEXTS = {"value_string", "default_string", "pattern", "delimiter"}
"""The standard attributes whose text is the user's own."""
_OTHER_KEYWORDS = ("mode", "type", "activation")
"""How the names of such settings end outside the standard."""
_KEYWORD = re.compile(rb"[\w.,> -]{0,40}")
"""Such as a mode, or an equation of `Einsum`."""


def learnt_attributes(model: ModelProto) -> Iterator[tuple[str, AttributeProto]]:
    """Those that are not known to be settings, such as axes, pads, modes and single numbers. Each has its operator.

    The default values of local functions count too.
    """
    defaults = [NodeProto(op_type=each.name, attribute=each.attribute_proto) for each in model.functions]
    for node in (*all_nodes(model), *defaults):
        yield from ((node.op_type, each) for each in node.attribute if _is_learnt(node, each))


def listed_values(attribute: AttributeProto) -> int:
    return len(attribute.floats) + len(attribute.ints) + len(attribute.strings)


def _is_learnt(node: NodeProto, attribute: AttributeProto) -> bool:
    if attribute.type == AttributeProto.STRING:
        is_setting = attribute.name in _standard_keywords() or attribute.name.endswith(_OTHER_KEYWORDS)
        return bool(attribute.s) and not (is_setting and _KEYWORD.fullmatch(attribute.s))
    count = listed_values(attribute)
    if not count:
        return False
    if node.domain == "ai.onnx.ml" or node.op_type == "TfIdfVectorizer" or count > MOST_SETTING_VALUES:
        return True
    if attribute.name in _LISTS_OF_SETTINGS:
        return False
    if attribute.type == AttributeProto.INTS:
        return count > 1 and attribute.name not in _standard_integer_lists()
    return count > 1 or attribute.type == AttributeProto.STRINGS


@cache
def _standard_keywords() -> set[str]:
    attributes = (each for schema in onnx.defs.get_all_schemas_with_history() for each in schema.attributes.values())
    return {each.name for each in attributes if each.type == onnx.defs.OpSchema.AttrType.STRING} - _FREE_TEXTS


@cache
def _standard_integer_lists() -> set[str]:
    schemas = (each for each in onnx.defs.get_all_schemas_with_history() if not each.domain)
    return {
        name
        for schema in schemas
        for name, attribute in schema.attributes.items()
        if attribute.type == onnx.defs.OpSchema.AttrType.INTS and schema.name not in ("Constant", "TfIdfVectorizer")
    }
