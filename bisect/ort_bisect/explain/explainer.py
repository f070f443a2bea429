"""Says what differs between the two sides of a change: in their profiles, their outputs and their other costs."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ort_bisect.change import Change
from ort_bisect.explain.causes import causes_of
from ort_bisect.explain.cost_finding import UNKNOWN, CostFinder
from ort_bisect.explain.experiments import Experiments
from ort_bisect.explain.output_findings import output_findings
from ort_bisect.explain.profiler import Profiler, time_per_item
from ort_bisect.explain.run_time_findings import (
    LEAST_PART,
    outside_the_sessions,
    run_time_findings,
    sessions_explain_requests,
    share_of_run_time,
)
from ort_bisect.measure.metric import Figure
from ort_bisect.measure.metrics.time import TIME
from ort_bisect.measure.phases import phase_of
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.time_in_sessions import PER_CALL
from ort_bisect.measure.trial import Sides, Trial
from ort_bisect.search.model import CHANGED
from ort_common.sentences import NOTHING, say
from ort_harness.errors import OutOfTime
from ort_profiles.diff import diff
from ort_profiles.findings.comparison import SHRINK, Comparison
from ort_profiles.profiles import load_profile
from ort_profiles.records import Finding
from ort_profiles.slices import Profile
from ort_profiles.store import Store

RECORD_THEN_SHRINK = say("To cut it down, run `ort-bisect record`, then `shrink` on the workload that it writes.")


class Explainer:
    def __init__(self, sampler: Sampler, store: Store, run_id: int | None) -> None:
        self._sampler, self._log, self._store = sampler, sampler.log, store
        self.experiments = Experiments(sampler)
        self._profiler = Profiler(sampler, store, run_id)
        self._outputs: dict[tuple[Trial, Trial, frozenset[str] | None], list[Finding]] = {}
        self._costs: dict[tuple[Trial, Trial, str], list[Finding]] = {}

    def conclude(self, changes: Sequence[Change], most_profiled: int) -> list[Change]:
        """Explains them in the time that was kept for this."""
        self._sampler.budget.reserve(0)
        return [self.explain(change, with_profiles=rank < most_profiled) for rank, change in enumerate(changes)]

    def explain(
        self, change: Change, *, with_profiles: bool = True, with_outputs: bool = True, with_experiments: bool = True
    ) -> Change:
        """The same change with its findings and profiles. Asked again, it runs no process."""
        if change.is_bound:
            return change
        # A check rests on the outputs, so they get the time that is left before the profiles do.
        outputs = self._changed_outputs(change) if with_outputs else []
        names = self._profiler.profiles(change) if with_profiles else None
        profiles = [load_profile(self._store, name) for name in names or ()]
        costs = self._cost(change, profiles) if with_profiles and with_experiments else []
        # Where the samples show no change in speed, one profile's operator times are noise.
        about_speed = change.goal.is_about_speed and change.answer in (None, *CHANGED)
        ratio, slowdown = self._measured(change, costs) if about_speed else (1, None)
        found = diff(*profiles, measured_ratio=ratio, measured_slowdown=slowdown) if profiles else []
        # A change of device explains everything else. A changed output leads only where nothing else was measured.
        fallbacks = [each for each in found if each.figures.get("whole_session")]
        others = [each for each in found if each not in fallbacks]
        parts = self._parts(change) if about_speed else []
        findings = [
            *fallbacks,
            *costs,
            *parts,
            *([*others, *outputs] if about_speed else [*outputs, *others]),
        ]
        shrink = RECORD_THEN_SHRINK if change.bad.workload.plan.command else SHRINK
        shrink = shrink if change.good.workload is change.bad.workload and not change.goal.find_fix else NOTHING
        findings = [replace(each, advice=shrink) if each.advice == SHRINK else each for each in findings]
        return replace(change, findings=findings, profiles=names)

    def with_costs(self, change: Change) -> Change:
        """The same change with only the findings that experiments give."""
        return replace(change, findings=self._cost(change, []))

    def operators(self, change: Change) -> set[str]:
        """Those that its profiles show, which are the ones left after optimisation."""
        profiles = [load_profile(self._store, name) for name in change.profiles or ()]
        return {label.op_type for profile in profiles for label in profile.labels if label.op_type}

    def _measured(self, change: Change, costs: Sequence[Finding]) -> tuple[float | None, float | None]:
        """The later's time over the earlier's, and the nanoseconds an item between them as the verdict's table has."""
        if not change.size:
            return None, None
        phase, sides = phase_of(change.goal.metric), (change.good, change.bad)
        good, bad = (self._log.typical(side, lambda sample: time_per_item(sample.figures, phase)) for side in sides)
        if self._is_of_requests(change):
            return (bad / good, abs(bad - good)) if self._sessions_explain_requests(change) else (1, None)
        if self._is_run_time(change):
            is_in_calls = share_of_run_time(partial(self._levels, change), "in_calls") >= LEAST_PART
            before, after = self._levels(change, "in_calls")
            return after / before if is_in_calls and before else 1, None
        if any(cost.subject != UNKNOWN for cost in costs) and good:
            # What has a cause of its own, as spinning has, says nothing of the operators.
            return bad / good, None
        ratio = math.exp(change.size.change)
        is_per_item = phase or _follows(change, PER_CALL if change.bad.workload.plan.command else TIME)
        return ratio, abs(ratio - 1) * good if is_per_item else None

    def _parts(self, change: Change) -> list[Finding]:
        """What a program spends outside its sessions' calls, where that is what changed."""
        levels = partial(self._levels, change)
        if change.size and self._is_of_requests(change):
            is_explained = self._sessions_explain_requests(change)
            return [] if is_explained else [outside_the_sessions(levels, is_gain=change.size.change < 0)]
        return run_time_findings(levels) if self._is_run_time(change) else []

    def _is_of_requests(self, change: Change) -> bool:
        """Whether what changed is the time per request of a service whose calls were seen."""
        is_service = change.bad.workload.plan.requests and _follows(change, TIME)
        return bool(is_service and all(self._levels(change, PER_CALL.key)))

    def _sessions_explain_requests(self, change: Change) -> bool:
        rise = change.size.change if change.size else 0
        return sessions_explain_requests(partial(self._levels, change), rise, change.goal.min_effect)

    def _is_run_time(self, change: Change) -> bool:
        """Whether what changed is the whole time of a program whose sessions were seen."""
        plan = change.bad.workload.plan
        is_whole = plan.command and not plan.requests and _follows(change, TIME)
        return bool(is_whole and change.size and all(self._levels(change, "load")))

    def _levels(self, change: Change, figure: str) -> tuple[float, float]:
        good, bad = (self._log.typical(side, lambda s: s.figures.get(figure)) for side in (change.good, change.bad))
        return good, bad

    def _changed_outputs(self, change: Change) -> list[Finding]:
        key = change.good, change.bad, change.goal.followed_outputs
        if not self._outputs.get(key):
            self._outputs[key] = output_findings(change, self._sampler)
        return self._outputs[key]

    def _cost(self, change: Change, profiles: Sequence[Profile]) -> list[Finding]:
        metric = change.goal.figure
        causes = metric and causes_of(metric)
        if not (metric and causes and change.size and change.answer in CHANGED) or change.is_bound:
            return []
        key, is_gain = (change.good, change.bad, metric.noun), change.size.change < 0
        if key not in self._costs:
            sides = Sides(change.bad, change.good) if is_gain else Sides(change.good, change.bad)
            better_first = list(reversed(profiles) if is_gain else profiles)
            comparison = Comparison(better_first[0], better_first[1], is_gain=is_gain) if profiles else None
            self._sampler.progress.doing(f"looking for the cause of the change in {metric.noun}")
            with suppress(OutOfTime), self._sampler.quiet_machine(), self._sampler.budget.interrupting():
                self._costs[key] = CostFinder(self.experiments, metric, causes, sides, comparison, is_gain).findings()
        return self._costs.get(key, [])


def _follows(change: Change, figure: Figure) -> bool:
    return bool(change.goal.figure and change.goal.figure.key == figure.key)
