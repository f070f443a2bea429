"""Searches the releases on a stand-in, so that the workload has only the likely steps left to confirm."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.change import Change, Goal
from ort_bisect.measure.metrics.time import METRIC as TIME
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.time_in_sessions import PER_CALL
from ort_bisect.measure.trial import Trial
from ort_bisect.narrow.search_loop import SearchLoop
from ort_bisect.progress import Doing, Notes
from ort_bisect.scout.operator import operators
from ort_bisect.scout.recording import recordings
from ort_bisect.scout.stand_in import LEAST_SHARE, StandIn
from ort_bisect.search import Answer, Conclusion, Line, Observations, Purpose, decide
from ort_bisect.search.comparison import PairComparison
from ort_bisect.search.model import Action, Scouting
from ort_harness.errors import OutOfTime

FEWEST_RELEASES = 10
PROCESSES_PER_RELEASE = 1
"""Scouting may take as long as so many of the workload's processes, which is about what it saves."""
SHARE_OF_TIME_LEFT = 1 / 3
"""Scouting may come to nothing, and the workload must then still have time for its own search."""


def scout(sampler: Sampler, goal: Goal, line: Sequence[Trial]) -> Scouting:
    """It has no steps if no stand-in is worth making, or none shows the ends' change."""
    metric, ends, budget = goal.figure, Change(goal, line[0], line[-1]), sampler.budget
    is_program = bool(ends.good.workload.plan.command)
    followed = PER_CALL.key if is_program and not ends.good.workload.plan.requests else TIME.key
    rounds = sampler.log.rounds(ends.good, ends.bad)
    if not (metric and metric.key == followed and rounds) or goal.find_fix or len(line) < FEWEST_RELEASES:
        return Scouting()
    # A stand-in may ask a lean build for other kernels, which would have it built again.
    has_builds = any(trial.candidate.commit for trial in line)
    if has_builds or not all(metric.is_in(sample) for pair in rounds for sample in pair):
        return Scouting()
    change = PairComparison(*metric.badness_by_side(rounds), goal.min_effect).change
    saved_seconds = PROCESSES_PER_RELEASE * len(line) * sampler.seconds_per_process()
    with (
        # The search can do without a stand-in, whatever keeps one from being made or run.
        suppress(Exception, OutOfTime),
        TemporaryDirectory(prefix="ort-bisect-") as scratch,
        budget.within(min(saved_seconds, SHARE_OF_TIME_LEFT * budget.seconds_left)),
        budget.interrupting(),
    ):
        for stand_in in (recordings if is_program else operators)(ends, sampler, Path(scratch)):
            found = _search_on(stand_in, sampler, goal, line, LEAST_SHARE * change)
            if found.steps:
                names = ", ".join(str(line[newer]) for _, newer in found.steps)
                sampler.progress.say(f"A search on {stand_in.description} points at {names}")
                return found
    return Scouting()


def _search_on(stand_in: StandIn, parent: Sampler, goal: Goal, line: Sequence[Trial], least: float) -> Scouting:
    """Its samples are stored nowhere. `least` is the change that it must show between the ends."""
    workload = replace(line[0].workload, plan=stand_in.plan, tolerances={})
    trials = [replace(trial, workload=workload) for trial in line]
    ends, progress = [trials[0], trials[-1]], Doing(parent.progress)
    sampler = Sampler(parent.installer, ends, lambda _: None, progress, Notes(), patience=parent.patience)
    metric = TIME.suited_to(workload, on_gpu=stand_in.plan.uses_gpu)
    conclusion = SearchLoop(sampler, replace(goal, metric=metric), trials).run(partial(_decide, least), [])
    if conclusion.unchecked:
        return Scouting()
    return Scouting(
        steps=tuple(step.gap for step in conclusion.steps if step.confirmed),
        untestable=frozenset(at for at, trial in enumerate(trials) if sampler.log.is_untestable(trial)),
    )


def _decide(least: float, line: Line, seen: Observations) -> Action:
    """Gives up after the first rounds if they do not show the change."""
    ends = next((block for block in seen.blocks if block.purpose == Purpose.ENDS), None)
    shown = (ends.values[:, -1] - ends.values[:, 0]).min() if ends else math.inf
    if shown < least or seen.untestable & {0, len(line.costs) - 1}:
        return Conclusion(Answer.NONE)
    return decide(replace(line, is_of_a_stand_in=True), seen)
