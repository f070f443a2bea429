"""The operators whose kernels a lean build starts with. One that turns out to be missing is added later."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import onnx

from ort_harness.model.files import read_model
from ort_harness.model.graph import graphs_in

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
    model = read_model(Path(path))
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    own = {node.op_type for node in (*nodes, *(inner for graph in graphs_in(nodes) for inner in graph.node))}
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
