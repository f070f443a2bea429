"""Chooses one toolchain for a whole search. A change of compiler or library would look like a commit's doing."""

from pathlib import Path

from ort_builds.cache.entries import Cache
from ort_builds.errors import Unavailable
from ort_builds.installing.conda import conda_python
from ort_builds.source.recipe import Recipe
from ort_builds.source.tools.cuda import CudaToolchain
from ort_builds.source.tools.host import Host, check_wrapper, probe, wrapper
from ort_builds.source.tools.toolchain import Toolchain
from ort_common import system

NO_BUILT_IN_BUILD = f"building commits on {system.NAME} needs --build-command"


def choose_toolchain(recipe: Recipe, python: Path, cache: Cache) -> Toolchain:
    """Downloads no compiler or library. Raises `Unavailable` if none fits."""
    if not (system.IS_LINUX or recipe.build_command):
        raise Unavailable(NO_BUILT_IN_BUILD)
    kind = CudaToolchain if recipe.device.needs_cuda else Toolchain
    host = probe(python, [], cache)
    if recipe.build_command:
        return kind(recipe, python, host)
    if recipe.build_in:
        return kind(recipe, *_inside(python, host, wrapper(recipe.build_in), cache))
    return kind(recipe, python, host).completed()


def _inside(python: Path, outside: Host, wrapped_by: list[str], cache: Cache) -> tuple[Path, Host]:
    """The user's Python if the container has it too, else the same version in the cache, which the container sees."""
    python = python.resolve()
    try:
        host = probe(python, wrapped_by, cache)
        if host.python == outside.python and host.python_headers:
            return python, host
    except Unavailable:
        check_wrapper(wrapped_by, cache)
    python = conda_python(outside.python, cache)
    return python, probe(python, wrapped_by, cache)
