"""Which of ONNX Runtime's code has done its work by the time that a session runs."""

import re
from collections.abc import Collection

_BUILD_TOOLS = re.compile(r"(lib)?protoc|libprotobuf|flatc")
_LOADING_TARGETS = re.compile(
    r"onnx|onnx_proto|libprotobuf-lite|flatbuffers|onnxruntime_(optimizer|flatbuffers)"
    r"|absl_(log|flags|random|time|civil|str_format|cord|crc|debugging|demangle|symbolize|stacktrace|examine).*"
)
_LOADING_FILES = re.compile(
    r"""onnxruntime/(
        core/graph/(contrib_ops/|(?!graph\.cc|graph_viewer\.cc|node_attr))
      | core/framework/(allocation_planner|graph_partitioner|fallback_cpu_capability|session_state_utils|node_unit
          |kernel_(registry|def_builder|type_str)|(simple_)?tensor_allocator|model_metadef|prepacked_weights)
      | core/providers/(partitioning_utils|shared/|get_execution_providers)
      | core/session/(inference_session_utils|provider_registration)
    )""",
    re.VERBOSE,
)
_QUANTISED = r"Q[A-Z].*|.*(Quant|Integer|NBits|Q4|Bnb4).*"
_SERVES_ONLY = {
    r"re2 ": r"Tokenizer|RegexFullMatch",
    r"onnxruntime_mlas .*/(s?q(4|nbit|gemm|dw)|hqnbit|convsym)[^/]*\.cpp": _QUANTISED,
}
"""Code, by target and path, that only these operators run."""


def is_untimed(
    target: str, path: str | None, operators: Collection[str], *, times_loading: bool, full_protobuf: bool
) -> bool:
    """`path` is the source's in the repository, if it is there."""
    if _BUILD_TOOLS.fullmatch(target) and not (full_protobuf and target == "libprotobuf" and times_loading):
        return True
    for code, users in _SERVES_ONLY.items():
        if re.match(code, f"{target} {path}"):
            return not any(re.fullmatch(users, operator) for operator in operators)
    return not times_loading and bool(_LOADING_TARGETS.fullmatch(target) or _LOADING_FILES.match(path or ""))
