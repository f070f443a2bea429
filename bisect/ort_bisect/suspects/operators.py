"""Where an operator's kernel lives: by its registration in the source, and by ORT's habits of naming."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import PurePosixPath

OWN, SHARED = 1.0, 0.25
"""How much a change to the kernel's own file, or to code that it shares with others, points at an operator."""

# Files named after a family. The registrations say the same where the source can be read.
_FAMILIES = {
    "elementwiseops binaryelementwiseops unaryelementwiseops variadicelementwiseops": (
        "Add|Sub|Mul|Div|Pow|Sqrt|Exp|Log|Abs|Neg|Floor|Ceil|Reciprocal|Sum|Min|Max|Mean|And|Or|Xor|Not|Erf|PRelu|Mod"
        "|Equal|(Less|Greater)(OrEqual)?|Bit(Shift|wise.*)|A?(Sin|Cos|Tan|sin|cos|tan)h?(?<!Tanh)|Expand"
    ),
    "activations": "(Leaky|Thresholded)?Relu|(Hard)?Sigmoid|Tanh|[CS]?[Ee]lu|Soft(plus|sign)|(Quick)?Gelu",
    "reductionops reductionfunctions": "Reduce.*|Arg(Min|Max)",
    "pool": "(Global)?(Max|Average|Lp)Pool",
    "unpool": "MaxUnpool",
    "upsample": "Resize",
    "softmax": "LogSoftmax",
    "scatter": "ScatterElements",
    "quantizelinear": "DequantizeLinear",
    "quantizelinearmatmul": "QLinearMatMul",
    "spacedepthops": "SpaceToDepth|DepthToSpace",
    "deepcpulstm lstm unidirectionallstm": "LSTM",
    "deepcpugru": "GRU",
    "random": "Random.*|Multinomial",
    "sequenceops": "Sequence.*|SplitToSequence",
    "treeensemble": "TreeEnsemble.*",
    "nchwcops": "Reorder(In|Out)put",
    "memcpy gpudatatransfer": "Memcpy.*",
}
_LIBRARY_CODE = {
    r"mlas/.*(sgemm|platform)|util/math_cpu": "(Fused)?(MatMul|Gemm|Conv.*)|Attention|Einsum|LSTM|GRU",
    r"mlas/.*(conv|nchwc)|nchwc_ops": "(Fused)?Conv",
    r"mlas/.*(qgemm|qdw|convsym|qnbit|q4)": "QLinear.*|QGemm|.*Integer.*|.*Quantize.*|MatMulNBits",
    r"mlas/.*pool": ".*Pool",
    r"mlas/.*(activat|logistic|tanh|erf|compute)": "Sigmoid|Tanh|Erf|Exp|.*Gelu|.*Softmax",
    r"mlas/.*transpose|transpose_helper": "Transpose",
}
_HELPER_ENDING = r"(ops?|impl|base|helpers?|shared|common|attributes|functors|utils?|kernels?|\d+)*"


def plain(name: str) -> str:
    """`LayerNormalization` and `layer_norm` become the same word."""
    return re.sub("[^a-z0-9]", "", name.lower()).replace("normalization", "norm")


def kernel_score(operator: str, path: str, registered: Mapping[str, float]) -> float:
    """`registered` comes from `registered_stems`."""
    if is_kernel_file(path):
        if any(_names(name, path) for name in _file_names(operator)):
            return OWN
        if scores := [score for stem, score in registered.items() if _names(stem, path)]:
            return max(scores)
        if path_stem(path).startswith(_file_names(operator)):
            return SHARED
    library = any(re.fullmatch(ops, operator) and re.search(code, path, re.I) for code, ops in _LIBRARY_CODE.items())
    return SHARED if library else 0.0


def registered_stems(operator: str, sources: Mapping[str, str]) -> dict[str, float]:
    """The files that register the operator, and their neighbours that they include, which may hold its code."""
    registration = re.compile(rf"\b[A-Z][A-Z0-9_]{{3,}}\(\s*{re.escape(operator)}\s*[,)]")
    own = {path_stem(path) for path, text in sources.items() if is_kernel_file(path) and registration.search(text)}
    included = {
        path_stem(header)
        for path, text in sources.items()
        if path_stem(path) in own
        for header in re.findall(r'#include "([^"]+)"', text)
        if "/" not in header or PurePosixPath(header).parent.name == PurePosixPath(path).parent.name
    }
    return dict.fromkeys(included - {"utils"}, SHARED) | dict.fromkeys(own, OWN)


def is_kernel_file(path: str) -> bool:
    return bool(re.search(r"(providers|contrib_ops)/", path))


@cache
def path_stem(path: str) -> str:
    return plain(PurePosixPath(path).stem)


def _names(name: str, path: str) -> bool:
    return bool(re.fullmatch(name + _HELPER_ENDING, path_stem(path))) or f"/{name}_utils/" in path


@cache
def _file_names(operator: str) -> tuple[str, ...]:
    unfused = re.sub("^(Nhwc|Fused|Simplified)+", "", operator)
    families = [names.split() for names, members in _FAMILIES.items() if re.fullmatch(members, unfused)]
    return tuple(filter(None, {plain(operator), plain(unfused), *(name for names in families for name in names)}))
