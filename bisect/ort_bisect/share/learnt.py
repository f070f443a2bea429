"""Finds what a model keeps of its training outside its tensors: in attributes, as tree ensembles and tokenizers do."""

import re
from functools import cache

import onnx.defs
from onnx import AttributeProto, NodeProto

MOST_SETTING_VALUES = 64
"""A longer list is learnt, whatever it is called."""

_LISTS_OF_SETTINGS = {"activations", "activation_alpha", "activation_beta", "activation_params", "scales"}
_LEARNT_TEXTS = ("value_string", "ep_cache_context", "default_string")
_KEYWORD = re.compile(rb"[\w.,> -]{0,40}")
"""Such as a mode, or an equation of `Einsum`."""


def learnt_attributes(node: NodeProto) -> list[AttributeProto]:
    """Those that are not known to be settings, such as axes, pads, modes and single numbers."""
    return [attribute for attribute in node.attribute if _is_learnt(node, attribute)]


def listed_values(attribute: AttributeProto) -> int:
    return len(attribute.floats) + len(attribute.ints) + len(attribute.strings)


def _is_learnt(node: NodeProto, attribute: AttributeProto) -> bool:
    if attribute.type == AttributeProto.STRING:
        return attribute.name in _LEARNT_TEXTS or not _KEYWORD.fullmatch(attribute.s)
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
def _standard_integer_lists() -> set[str]:
    schemas = (each for each in onnx.defs.get_all_schemas_with_history() if not each.domain)
    return {
        name
        for schema in schemas
        for name, attribute in schema.attributes.items()
        if attribute.type == onnx.defs.OpSchema.AttrType.INTS and schema.name not in ("Constant", "TfIdfVectorizer")
    }
