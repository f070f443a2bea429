"""The places that an operator's kernel depends on: its own code, shared code, the maths library and dependencies."""

import re
from collections.abc import Callable, Iterator

from ort_bisect.suspects.clue import NEARBY, OWN, SHARED, Clue, Place, any_word
from ort_bisect.suspects.definitions import defined_name
from ort_bisect.suspects.lines import Line, pinned_revision
from ort_bisect.suspects.operators import is_kernel_file, is_library_code, is_named_after, path_stem
from ort_bisect.suspects.source import KernelSource, Source, is_macro_call

DEPENDENCY = 0.8
_DEPENDENCIES = {"Eigen": "Eigen", "cutlass": "cutlass::", "cudnn_frontend": "cudnn_f(rontend|e)::", "re2": "re2::"}
"""Each with what code that uses it holds."""
_LIBRARY_KERNELS = {"Conv": r"conv|fprop|winograd|cudnn", "MatMul": r"gemm|gemv|cublas"}


def operator_places(operator: str, source: Source, factor: Callable[[Line], float] = lambda _: 1) -> Iterator[Place]:
    """`factor` tells the lines that concern the workload's nodes from the kernel's others."""
    kernel, word = KernelSource(operator, source), re.compile(rf"\b{re.escape(operator)}\b")
    library, shared_files = kernel.library_files(), {path for path, _ in kernel.shared}

    def in_kernel(line: Line) -> float:
        if _is_registration(line):
            return 0
        is_run = (line.path, defined_name(line.scope)) in kernel.own
        return factor(line) * (1 if is_run else SHARED if is_named_after(operator, line.path) else 0)

    def in_shared(line: Line) -> float:
        return factor(line) if (line.path, defined_name(line.scope)) in kernel.shared else 0

    def in_registration(line: Line) -> float:
        is_its_own = word.search(line.text) or is_named_after(operator, line.path)
        return factor(line) if is_its_own and _is_registration(line) else 0

    def registers(path: str) -> bool:
        return kernel.is_own(path) or path.endswith(("_execution_provider.cc", "_contrib_kernels.cc"))

    yield Place(f"{operator}'s kernel", lambda path: OWN * kernel.is_own(path), in_kernel)
    yield Place(f"code that {operator}'s kernel shares", lambda path: SHARED * (path in shared_files), in_shared)
    yield Place(f"the registration of {operator}", lambda path: NEARBY * registers(path), in_registration)
    yield Place(
        f"library code under {operator}",
        lambda path: SHARED * (path in library or is_library_code(operator, path)),
        factor,
    )
    for name, use in _DEPENDENCIES.items():
        if re.search(use, kernel.code(kernel.own)):
            yield pin(name, f"which {operator}'s kernel uses")
        elif re.search(use, kernel.code(kernel.shared)):
            yield pin(name, f"which helpers of {operator}'s kernel use").scaled(NEARBY)


def _is_registration(line: Line) -> bool:
    name = defined_name(line.scope)
    return is_macro_call(name, line.scope) or name.startswith("REG") or "_KERNEL_CLASS_NAME" in line.text


def pin(dependency: str, why: str) -> Place:
    """The lines that say which version of a dependency is built."""
    name = dependency.lower()

    def holds_pin(path: str) -> bool:
        return path in ("cmake/deps.txt", f"cmake/external/{name}", f"cmake/external/{name}.cmake")

    def is_pin(line: Line) -> bool:
        is_its_own = line.file_name != "deps.txt" or line.text.startswith(f"{name};")
        return is_its_own and bool(pinned_revision(line.text))

    about = f"the version of {dependency}, {why}"
    return Place(about, lambda path: DEPENDENCY * holds_pin(path), is_pin, any_word([dependency]), needs_replacing=True)


def gpu_function(name: str, source: Source) -> Clue:
    """The clue of a GPU function, such as `void onnxruntime::cuda::_ResizeNearestKernel<float>(int)`."""
    function = re.split(r"[<(]", name.replace("(anonymous namespace)", ""))[0].split("::")[-1].removeprefix("void ")
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", function)
    guesses = ["".join(words[:length]) for length in range(1, len(words) + 1)]
    operators = [each for each in guesses if any(is_named_after(each, path) for path in source.texts)][-1:]
    operators += [operator for operator, pattern in _LIBRARY_KERNELS.items() if re.search(pattern, name, re.I)]
    stems = {path_stem(path).removesuffix("impl") for path in source.holding(function) if is_kernel_file(path)}
    files = Place(
        f"the files of {function}",
        lambda path: OWN * (is_kernel_file(path) and path_stem(path).removesuffix("impl") in stems),
        lambda line: 1.5 if function in line.scope else 1,
    )
    places = [files, *(place for operator in operators for place in operator_places(operator, source))]
    return Clue(f"the code of {function}", places, any_word(guesses + operators))
