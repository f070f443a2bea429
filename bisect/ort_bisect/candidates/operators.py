"""The operators whose kernels a lean build starts with. One that turns out to be missing is added later."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import onnx

_OFTEN_BECOMES = {
    "Conv": ("FusedConv", "ReorderInput", "ReorderOutput"),
    "MatMul": ("Gemm", "FusedGemm", "FusedMatMul"),
    "Gemm": ("FusedGemm",),
    "Sigmoid": ("QuickGelu",),
    "Erf": ("Gelu", "BiasGelu"),
    "Pow": ("LayerNormalization", "SimplifiedLayerNormalization", "SkipLayerNormalization"),
    "LayerNormalization": ("SkipLayerNormalization",),
    "DynamicQuantizeLinear": ("DynamicQuantizeMatMul", "MatMulIntegerToFloat"),
}


@cache
def model_operators(path: str) -> frozenset[str]:
    """With those that optimisers commonly put in their place."""
    model = onnx.load(path, load_external_data=False)
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    own = set(_operators(nodes))
    return frozenset(own.union(*(_OFTEN_BECOMES.get(operator, ()) for operator in own)))


def surely_needed(missed: Iterable[str]) -> set[str]:
    """Without its kernel, an operator that is a function turns into others, which a full build never runs."""
    needed = set()
    for name in missed:
        needed.add(name)
        if onnx.defs.has(name):
            schema: Any = onnx.defs.get_schema(name)
            if schema.has_function or schema.has_context_dependent_function:
                break
    return needed


def _operators(nodes: Iterable[onnx.NodeProto]) -> Iterator[str]:
    for node in nodes:
        yield node.op_type
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _operators(graph.node)
