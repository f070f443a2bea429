"""How long a build will take."""

from ort_builds.source.build_cache import BuildCache
from ort_builds.source.flags import affordable_jobs
from ort_builds.source.recipe import Recipe

COLD_CPU_CORE_SECONDS = 2400
GPU_FACTOR = 6
"""A guess, which the first finished build replaces."""


def seconds_per_build(recipe: Recipe, builds: BuildCache) -> float | None:
    measured = builds.typical_seconds()
    if measured is not None or recipe.build_command:
        return measured
    return COLD_CPU_CORE_SECONDS * (1 if recipe.device == "cpu" else GPU_FACTOR) / affordable_jobs(recipe.device)
