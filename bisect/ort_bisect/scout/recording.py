"""One session of a program, replayed. That leaves out the program's start-up, which is often most of it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ort_bisect.change import Change
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.sampler import Sampler
from ort_bisect.scout.stand_in import ITEMS, LEAST_SHARE, StandIn
from ort_bisect.shrink.workshop import Workshop
from ort_harness.process.replay import record_stage
from ort_harness.service.figures import SERVER_RUN_TIME
from ort_profiles.records import Sample

LEAST_SAVED_NS = 1.5e9
"""Of each process. The replay must start Python too, and the recording takes one more process."""


def recordings(ends: Change, sampler: Sampler, scratch: Path) -> Iterator[StandIn]:
    """That of the stage which holds the change, if one does."""
    log, good = sampler.log, ends.good
    stage = _slowed_stage(ends, log)
    if not stage or log.typical(good, partial(_saved_by_replaying, stage)) < LEAST_SAVED_NS:
        return
    sampler.progress.doing(f"recording the calls of {stage} on {good}")
    workshop = Workshop(sampler, ends, scratch, ITEMS)
    folder, runtime = workshop.folder(), sampler.installer.runtime(good.target)
    with sampler.quiet_machine():
        limits = sampler.patience.limits(good, ends.goal.metric.least_patience)
        is_recorded = record_stage(good.workload.plan, runtime, limits, stage, folder, ITEMS)
    if is_recorded:
        yield StandIn(workshop.load(folder), f"a recording of {stage}")


def _slowed_stage(ends: Change, log: TrialLog) -> str | None:
    stages = log.first_process(ends.good).measurement.stages
    rises = {
        name: log.typical(ends.bad, partial(_total, name)) - log.typical(ends.good, partial(_total, name))
        for name in stages
    }
    return next((name for name, rise in rises.items() if rise >= LEAST_SHARE * sum(rises.values()) > 0), None)


def _total(stage: str, sample: Sample) -> float | None:
    return sample.stages[stage].total if stage in sample.stages else None


def _saved_by_replaying(stage: str, sample: Sample) -> float | None:
    if stage not in sample.stages:
        return None
    run_time = sample.figures.get(SERVER_RUN_TIME, sample.figures["time"])
    return max(0, run_time - (sample.stages[stage].load or 0))
