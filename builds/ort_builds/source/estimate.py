"""How long a build will take."""

from ort_builds.source.build_cache import BuildCache
from ort_builds.source.flags import affordable_jobs
from ort_builds.source.recipe import Recipe

LATER_SHARE = 0.5
"""What each further build of a search compiles again, on average."""


def seconds_for(count: int, recipe: Recipe, builds: BuildCache) -> float | None:
    """The wall time of that many more builds, one after another."""
    longest = builds.longest_seconds()
    if recipe.build_command:
        return longest * count if longest else None
    if longest:
        return longest * LATER_SHARE * count
    build = recipe.device.build
    first = (build.lean_seconds if recipe.is_lean else build.full_seconds) / affordable_jobs(recipe.device)
    return first + first * LATER_SHARE * (count - 1)
