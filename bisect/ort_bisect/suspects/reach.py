"""Whether a changed file can end up in the wheel. A path that no rule knows is taken to."""

import re
from functools import cache

from ort_common.devices import Device

_NEVER = re.compile(
    r"""
      ^\. | ^[^/]*(LICENSE|CODEOWNERS|Notices|\.(yml|config|cff|bat)$)
    | \.(md|rst|png|jpg|svg|ipynb|natvis)$
    | ^(docs|csharp|java|js|objectivec|rust|swift|winml|samples|dockerfiles|cgmanifests|orttraining|tests?)/
    | ^tools/(?!ci_build/build(_args)?\.py$)
    | ^onnxruntime/(test|wasm|tool|python/(tools|torch_cpp_extensions|training|datasets|backend))/
    | ^onnxruntime/core/(codegen|eager|language_interop_ops|dll|platform/(windows|android|apple))/
    | ^cmake/.*(test|winml|csharp|java|nodejs|objectivec|webassembly|emsdk|training|eager|fuzz|kernel_explorer
                |wil\b|benchmark)
    """,
    re.VERBOSE,
)
_PROVIDER = re.compile(r"(?:core/providers|contrib_ops)/([^/]+)/")
_CMAKE_OF_PROVIDER = re.compile(
    r"^cmake/.*(rocm|hip|composable_kernel|tvm|dml|dnnl|snpe|xnnpack|openvino|coreml|nnapi|qnn|webgpu)"
)


@cache
def reaches_wheel(path: str, device: Device) -> bool:
    cmake = _CMAKE_OF_PROVIDER.match(path)
    owner = cmake[1] if cmake else provider(path)
    return not _NEVER.search(path) and (owner is None or owner in _provider_folders(device))


def _provider_folders(device: Device) -> set[str]:
    """The folders under `core/providers` that its wheel is built from."""
    folders = {"shared", *(each.folder for each in device.chain)}
    if any(each.has_own_library for each in device.chain):
        folders.add("shared_library")
    return folders


def provider(path: str) -> str | None:
    found = _PROVIDER.search(path)
    return found[1] if found else None
