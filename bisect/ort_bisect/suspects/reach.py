"""Whether a change can end up in the wheel, and run on this machine. A path that no rule knows is taken to."""

import re
from functools import cache

from ort_common import system
from ort_common.devices import COREML, DIRECTML, Device
from ort_common.system.cores import architecture

_NEVER = re.compile(
    r"""
      ^\. | ^[^/]*(LICENSE|CODEOWNERS|Notices|\.(yml|config|cff|bat)$)
    | \.(md|rst|png|jpg|svg|ipynb|natvis)$
    | ^(docs|csharp|java|js|objectivec|rust|swift|winml|samples|dockerfiles|cgmanifests|orttraining|tests?)/
    | ^tools/(?!ci_build/build(_args)?\.py$)
    | ^onnxruntime/(test|wasm|tool|python/(tools|torch_cpp_extensions|training|datasets|backend))/
    | ^onnxruntime/core/(codegen|eager|language_interop_ops|platform/android)/
    | ^cmake/.*(test|winml|csharp|java|nodejs|objectivec|webassembly|emsdk|training|eager|fuzz|kernel_explorer
                |benchmark)
    """,
    re.VERBOSE,
)
_ONLY_ON = {
    r"^onnxruntime/core/(dll|platform/windows)/|^cmake/.*wil\b": {"Windows"},
    r"^onnxruntime/core/platform/apple/": {"macOS"},
    r"^onnxruntime/core/platform/posix/": {"Linux", "macOS"},
}
_PROVIDER = re.compile(r"(?:core/providers|contrib_ops)/([^/]+)/")
_CMAKE_OF_PROVIDER = re.compile(
    r"^cmake/.*(rocm|hip|composable_kernel|tvm|dml|dnnl|snpe|xnnpack|openvino|coreml|nnapi|qnn|webgpu)"
)
_HARDWARE = {
    "x86_64": r"x86|x64|amd64|avx\w*|s?sse\d*|amx|fma3|vnni",
    "aarch64": r"arm\w*|aarch\d+|neon\w*|sve\d?|sme\d?|kleidi\w*|kai|[su]dot|[su]mmla",
    "Windows": r"win32|msc|windows",
    "macOS": r"apple",
    DIRECTML.name: DIRECTML.folder,
    COREML.name: COREML.folder,
    "others": r"power\d*|ppc\w*|vsx|risc-?v\w*|rvv|loongarch\w*|larch\w*|la?sx|s390x?|zvector|wasm\w*|aix"
    r"|android|rocm|hip|webgpu|qnn|openvino|nnapi|xnnpack|training",
}
"""Words for processors, systems and providers. No wheel of ours is built for the others."""


def is_for_other_hardware(words: str, device: Device) -> bool:
    """Whether a path, a subject or an `#if` names other hardware than this machine's, and neither its own nor CUDA."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", words).lower()
    named = {kind for kind, pattern in _HARDWARE.items() if re.search(rf"\b({pattern})\b", spaced)}
    return bool(named) and named.isdisjoint({architecture(), system.NAME, device.name}) and "cuda" not in spaced


def is_ever_built(path: str) -> bool:
    is_for_another_system = any(re.search(each, path) for each, on in _ONLY_ON.items() if system.NAME not in on)
    return not (is_for_another_system or _NEVER.search(path))


@cache
def reaches_wheel(path: str, device: Device) -> bool:
    cmake = _CMAKE_OF_PROVIDER.match(path)
    owner = cmake[1] if cmake else provider(path)
    return is_ever_built(path) and (owner is None or owner in _provider_folders(device))


def _provider_folders(device: Device) -> set[str]:
    """The folders under `core/providers` that its wheel is built from."""
    folders = {"shared", *(each.folder for each in device.chain)}
    if any(each.has_own_library for each in device.chain):
        folders.add("shared_library")
    return folders


def provider(path: str) -> str | None:
    found = _PROVIDER.search(path)
    return found[1] if found else None


def is_readable(path: str) -> bool:
    """Whether people write it. Some GPU kernels are checked in as megabytes of numbers."""
    return not re.search(r"cubin|\.(onnx|ort|pb|bin|so|zip)$", path)
