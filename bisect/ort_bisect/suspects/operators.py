"""Where ONNX Runtime's habits of naming put an operator's code."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import PurePosixPath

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
    r"mlas/.*[sdh]gemm|mlas/.*fgemm|util/math_cpu": "(Fused)?(MatMul|Gemm|Conv.*)|.*Attention|Einsum|LSTM|GRU",
    r"mlas/.*(conv(?!sym|ert)|nchwc)|nchwc_ops": "(Fused)?Conv",
    r"mlas/.*(qgemm|qdw|convsym)": "QLinear(Conv|MatMul)|QGemm|QAttention|.*Integer.*|DynamicQuantize(MatMul|LSTM)",
    r"mlas/.*(nbit|q4)": "MatMulNBits",
    r"mlas/.*pool": ".*Pool",
    r"mlas/.*logistic": "Sigmoid|QuickGelu",
    r"mlas/.*tanh": "Tanh|(Fast)?Gelu",
    r"mlas/.*erf": "Erf|(Bias)?Gelu",
    r"mlas/.*(softmax|compute|transkernel)": "Exp|.*Softmax",
    r"mlas/.*transpose|transpose_helper": "Transpose",
}
_HELPER_ENDING = r"(ops?|impl|base|helpers?|shared|common|attributes|functors|utils?|kernels?|\d+)*"


def plain(name: str) -> str:
    """`LayerNormalization` and `layer_norm` become the same word."""
    return re.sub("[^a-z0-9]", "", name.lower()).replace("normalization", "norm")


@cache
def path_stem(path: str) -> str:
    return plain(PurePosixPath(path).stem)


def is_kernel_file(path: str) -> bool:
    return "/providers/" in path or path.startswith("onnxruntime/contrib_ops/")


def is_named_after(operator: str, path: str) -> bool:
    """Whether it is a kernel file that is called like the operator, and so holds little else."""
    return _is_called(path, [plain(operator), plain(_unfused(operator))])


def is_of_family(operator: str, path: str) -> bool:
    """Whether it is a kernel file that the operator shares with its like."""
    return _is_called(path, _family_names(operator))


def is_library_code(operator: str, path: str) -> bool:
    """Whether it is a part of the maths library that the operator's kernel is known to use."""
    return any(re.fullmatch(ops, operator) and re.search(code, path, re.I) for code, ops in _LIBRARY_CODE.items())


def _is_called(path: str, names: Sequence[str]) -> bool:
    return is_kernel_file(path) and any(
        re.fullmatch(name + _HELPER_ENDING, path_stem(path)) or f"/{name}_utils/" in path for name in names if name
    )


def _unfused(operator: str) -> str:
    return re.sub("^(Nhwc|Fused|Simplified)+", "", operator)


@cache
def _family_names(operator: str) -> list[str]:
    families = [names for names, members in _FAMILIES.items() if re.fullmatch(members, _unfused(operator))]
    return " ".join(families).split()
