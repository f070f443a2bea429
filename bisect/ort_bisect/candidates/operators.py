"""The operators whose kernels a lean build starts with. One that turns out to be missing is added later."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import onnx

from ort_harness.errors import BadWorkload
from ort_harness.model.files import read_model
from ort_harness.model.walk import all_nodes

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
    """The model's operators, and those that optimisers commonly put in their place."""
    own = {node.op_type for node in all_nodes(read_model(Path(path)))}
    return frozenset(own.union(*(_OFTEN_BECOMES.get(operator, ()) for operator in own)))


def operators_of_files(paths: Iterable[str]) -> frozenset[str]:
    """Of a program's models. It may have deleted some since."""
    operators: set[str] = set()
    for path in paths:
        with suppress(BadWorkload):
            operators |= model_operators(path)
    return frozenset(operators)


def surely_needed(missed: Iterable[str]) -> set[str]:
    """The missed operators, up to the first that ONNX defines as a function.

    Without its kernel, that one expands into others. Those are then missed too, though a full build never runs them.
    """
    needed = set()
    for name in missed:
        needed.add(name)
        if onnx.defs.has(name):
            schema: Any = onnx.defs.get_schema(name)
            if schema.has_function or schema.has_context_dependent_function:
                break
    return needed
