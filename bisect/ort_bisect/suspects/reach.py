"""Whether a changed file can end up in the wheel. A path that no rule knows is taken to."""

import re
from functools import cache

_NEVER = re.compile(
    r"""
      ^\. | ^[^/]*(LICENSE|CODEOWNERS|Notices|\.(yml|config|cff|bat)$)
    | \.(md|rst|png|jpg|svg|ipynb|natvis)$
    | ^(docs|csharp|java|js|objectivec|rust|swift|winml|samples|dockerfiles|cgmanifests|orttraining|tests?)/
    | ^tools/(?!ci_build/build(_args)?\.py$)
    | ^onnxruntime/(test|wasm|tool|python/(tools|torch_cpp_extensions|training|datasets|backend))/
    | ^onnxruntime/core/(codegen|eager|language_interop_ops|dll|platform/(windows|android|apple))/
    | ^cmake/.*(test|winml|csharp|java|nodejs|objectivec|webassembly|emsdk|training|eager|fuzz|kernel_explorer
                |rocm|hip|composable_kernel|tvm|dml|dnnl|snpe|xnnpack|openvino|coreml|nnapi|qnn|webgpu|wil\b|benchmark)
    """,
    re.VERBOSE,
)
_PROVIDER = re.compile(r"(?:core/providers|contrib_ops)/([^/]+)/")
_PROVIDERS_IN_WHEEL = {
    "cpu": {"cpu", "shared"},
    "cuda": {"cpu", "shared", "shared_library", "cuda"},
    "tensorrt": {"cpu", "shared", "shared_library", "cuda", "tensorrt"},
}


@cache
def reaches_wheel(path: str, device: str) -> bool:
    owner = provider(path)
    return not _NEVER.search(path) and (owner is None or owner in _PROVIDERS_IN_WHEEL[device])


def provider(path: str) -> str | None:
    found = _PROVIDER.search(path)
    return found[1] if found else None
