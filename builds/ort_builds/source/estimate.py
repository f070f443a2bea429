"""How long a build will take."""

from ort_builds.source.build_cache import BuildCache
from ort_builds.source.flags import affordable_jobs
from ort_builds.source.recipe import Recipe

LATER_SHARE = 0.5
"""What each further build of a search compiles again, on average."""


def seconds_for(count: int, recipe: Recipe, builds: BuildCache) -> float | None:
    """The wall time of that many more builds, one after another."""
    cold = builds.longest_seconds()
    if recipe.build_command:
        return cold * count if cold else None
    if cold:
        return cold * LATER_SHARE * count
    build = recipe.device.build
    cold = (build.lean_seconds if recipe.is_lean else build.full_seconds) / affordable_jobs(recipe.device)
    return cold * (1 + LATER_SHARE * (count - 1))
