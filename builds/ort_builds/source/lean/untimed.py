"""Which of ONNX Runtime's code has done its work by the time that a session runs."""

import re

from ort_builds.source.recipe import Recipe

_BUILD_TOOLS = re.compile(r"(lib)?protoc|libprotobuf|flatc")
_LOADING_TARGETS = re.compile(
    r"onnx|onnx_proto|libprotobuf-lite|flatbuffers|onnxruntime_(optimizer|flatbuffers)"
    r"|absl_(log|flags|random|time|civil|str_format|cord|crc|debugging|demangle|symbolize|stacktrace|examine).*"
)
_LOADING_FILES = re.compile(
    r"""onnxruntime/(
        core/graph/(contrib_ops/|(?!graph\.cc|graph_viewer\.cc|node_attr))
      | core/framework/(allocation_planner|graph_partitioner|fallback_cpu_capability|session_state_utils|node_unit
          |kernel_(registry|def_builder|type_str)|(simple_)?tensor_allocator|model_metadef|prepacked_weights
          |customregistry|ex_lib_loader|external_data_loader|tensor_external_data_info|resource_accountant
          |onnxruntime_(map_|optional_|sequence_)?type_?info)
      | core/providers/(partitioning_utils|shared/|get_execution_providers)
      | core/session/(inference_session_utils|provider_registration|abi_session_options|environment)
      | python/onnxruntime_pybind_(schema|exceptions|module)
    )""",
    re.VERBOSE,
)
_QUANTISED = r"Q[A-Z].*|.*(Quant|Integer|NBits|Q4|Bnb4).*"
_NO_STAGE_RUNS = re.compile(
    r"onnxruntime/(lora/|core/session/(lora_adapters|standalone_op_invoker)|core/framework/sparse_"
    r"|python/onnxruntime_pybind_(lora|quant|sparse_tensor))"
)
_SERVES_ONLY = {
    r"re2 ": r"Tokenizer|RegexFullMatch",
    # That one file also holds the casts of float16.
    r"onnxruntime_mlas .*/(?!sqnbitgemm_kernel_avx2\.)(s?q(4|nbit|gemm|dw)|hqnbit|convsym)[^/]*\.cpp": _QUANTISED,
}
"""Code, by target and path, that only these operators run."""


def is_untimed(target: str, path: str, recipe: Recipe) -> bool:
    """`path` is the source's in the repository, or empty if it is elsewhere."""
    operators = recipe.operators or ()
    if _BUILD_TOOLS.fullmatch(target):
        # With this flag, one of the compiler's libraries also reads the models.
        return not (recipe.times_loading and "--use_full_protobuf" in recipe.flags)
    if _NO_STAGE_RUNS.match(path):
        return not any("Sparse" in operator for operator in operators)
    if path.endswith(("/provider_bridge_ort.cc", "/cpu_provider_shared.cc")):
        return not any(device.has_own_library for device in recipe.device.chain)
    for code, users in _SERVES_ONLY.items():
        if re.match(code, f"{target} {path}"):
            return not any(re.fullmatch(users, operator) for operator in operators)
    return not recipe.times_loading and bool(_LOADING_TARGETS.fullmatch(target) or _LOADING_FILES.match(path))
