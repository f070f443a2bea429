"""Finds the libraries of custom operators that a model needs."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ort_harness.errors import BadWorkload

EXTENSIONS = "onnxruntime-extensions"
EXTENSIONS_DOMAINS = {"ai.onnx.contrib", "com.microsoft.extensions"}
_PATH = re.compile(r"^[.~]|[/\\]|\.(so(\.\d+)*|dll|dylib)$")


@dataclass(frozen=True)
class OpsLibrary:
    name: str
    """An absolute path, or the import name of the package that holds it."""
    requirement: str | None = None


def libraries(named: Sequence[str], domains: Collection[str], folder: Path) -> list[OpsLibrary]:
    """The libraries that the workload names, or else onnxruntime-extensions if the model uses its operators."""
    if not named and EXTENSIONS_DOMAINS.intersection(domains):
        named = [EXTENSIONS]
    return [_library(each, folder) for each in named]


def with_requirements(packages: list[str], used: Sequence[OpsLibrary]) -> list[str]:
    """The packages, and those of the libraries that the user has not given already as a version or a wheel."""
    given = [canonicalize_name(Path(package).name) for package in packages]
    wanted = {canonicalize_name(library.name): library.requirement for library in used if library.requirement}
    return packages + [
        requirement
        for name, requirement in wanted.items()
        if not any(re.match(rf"{name}(?!-?[a-z])", package) for package in given)
    ]


def _library(text: str, folder: Path) -> OpsLibrary:
    if _PATH.search(text):
        path = folder / Path(text).expanduser()
        if not path.is_file():
            raise BadWorkload(f"there is no library of custom operators at {path}. Check its path in 'custom_ops'.")
        return OpsLibrary(str(path))
    try:
        return OpsLibrary(Requirement(text).name.lower().replace("-", "_"), text)
    except InvalidRequirement:
        raise BadWorkload(
            f"'{text}' in 'custom_ops' is no .so file or package. Name one, as in {EXTENSIONS}."
        ) from None
