"""Learns which models a program loads before any commit is built, so that its builds can be lean."""

from collections.abc import Sequence
from contextlib import suppress

from ort_bisect.candidates.candidate import CHEAPEST, Candidate
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.options import Options
from ort_builds.errors import BadCandidate, Unavailable, Untestable
from ort_harness.errors import OutOfTime


def learn_models_on_a_release(sampler: Sampler, metric: Metric, trials: Sequence[Trial], options: Options) -> None:
    """Runs the program once, on the release nearest to a commit that is to be built. If that fails, builds are full."""
    to_build = [each for each in trials if each.candidate.commit and each.candidate.way == CHEAPEST]
    is_settled = options.full_builds or options.build_command or options.operators
    if is_settled or not (to_build and to_build[0].workload.plan.command):
        return
    with suppress(BadCandidate, Unavailable, Untestable, OutOfTime):
        if release := _nearest_release(sampler, to_build[0]):
            sampler.progress.say(f"Running the command once on {release}, to see which operators its builds need")
            sampler.installer.runtime(release.target)
            with sampler.quiet_machine():
                seen = sampler.outputs.of_plan(metric, release, release.workload.plan)
            sampler.installer.builds.learn_models([seen] if seen else [])


def _nearest_release(sampler: Sampler, commit: Trial) -> Trial | None:
    catalog, version = sampler.installer.catalog, commit.candidate.version
    releases = [commit.with_candidate(Candidate.of_release(each, catalog)) for each in sorted(catalog.releases)]
    usable = [each for each in releases if each.target.wheel]
    later = [each for each in usable if version and each.candidate.version and each.candidate.version >= version]
    return next(iter(later or usable[-1:]), None)
