"""Edits that let a commit build with the tools that a search has. None changes what the wheel computes."""

from pathlib import Path

from ort_builds.source.tree.edits import replace_in

_MENDS = (
    # The commit id would go into a header that most files include.
    ("cmake/onnxruntime_config.h.in", "@ORT_(BUILD_INFO|GIT_COMMIT)@", "ort-bisect"),
    # Before 1.15, cub comes after `using namespace onnxruntime`, which makes the name `cuda` ambiguous in CUDA 12.
    (
        "onnxruntime/contrib_ops/cuda/bert/attention_impl.cu",
        r"(?s)\A(?!.*#include <cub/cub\.cuh>)",
        "#include <cub/cub.cuh>\n#line 1\n",
    ),
    # For some days on the way to 1.13, CMake refused the GCC 7 that made that release.
    ("cmake/CMakeLists.txt", r"(C_COMPILER_VERSION\s+VERSION_LESS )8(\)\s*message\(FATAL_ERROR)", r"\g<1>7\2"),
)
"""A file, a pattern and its replacement."""


def mend(source: Path) -> None:
    for path, pattern, replacement in _MENDS:
        replace_in(source / path, pattern, replacement)
