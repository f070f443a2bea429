"""How long a build will take."""

from ort_builds.source.build_cache import BuildCache
from ort_builds.source.flags import affordable_jobs
from ort_builds.source.recipe import Recipe

COLD_CPU_SECONDS = {("cpu", True): 1000, ("cpu", False): 3100, ("gpu", True): 1600, ("gpu", False): 10_000}
"""By device, and whether it is lean. docs/benchmarks.md has the measurements."""
LATER_SHARE = 0.5
"""What each further build of a search compiles again, on average."""


def seconds_for(count: int, recipe: Recipe, builds: BuildCache) -> float | None:
    """The wall time of that many more builds, one after another."""
    cold = builds.longest_seconds()
    if recipe.build_command:
        return cold and cold * count
    if cold:
        return cold * LATER_SHARE * count
    cold = COLD_CPU_SECONDS["cpu" if recipe.device == "cpu" else "gpu", recipe.is_lean] / affordable_jobs(recipe.device)
    return cold * (1 + LATER_SHARE * (count - 1))
