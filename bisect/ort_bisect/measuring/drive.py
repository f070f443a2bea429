"""Carries out what the search asks for on one line of candidates."""

import math
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from ort_bisect.candidates.building import Building, expected_builds
from ort_bisect.candidates.naming import Candidate
from ort_bisect.errors import BadRequest, CannotMeasure
from ort_bisect.measuring.lab import Lab
from ort_bisect.progress import rough_duration
from ort_bisect.search import Block, Build, Conclusion, Line, Measure, Observations, Purpose, decide, probes
from ort_bisect.search.model import BUILD_COST, WHEEL_COST, Gap
from ort_builds.catalog import wheel_for
from ort_harness.errors import OutOfTime, ProcessFailed

PROCESSES_PER_HALVING = 8
PROCESSES_TO_CONFIRM = 16


def refuse_untestable(lab: Lab, candidates: Sequence[Candidate]) -> None:
    """For candidates without which there is no answer."""
    for candidate in candidates:
        error = lab.untestable.get(candidate)
        if isinstance(error, ProcessFailed):
            others_run = any(other not in lab.untestable for other in lab.first)
            advice = "To find where it began to fail, use --metric crash" if others_run else "Check the workload"
            if not others_run and lab.job.metric.name != "crash":
                advice += ", or use --metric crash if only one end fails"
            raise BadRequest(f"on {candidate}, {str(error).rstrip('.')}. {advice}.")
        if error:
            raise CannotMeasure(f"cannot test {candidate}: {str(error).rstrip('.')}. `ort-bisect doctor` may say more.")


class Drive:
    def __init__(
        self,
        lab: Lab,
        candidates: Sequence[Candidate],
        *,
        weights: Sequence[float] | None = None,
        building: Building | None = None,
        essential: Sequence[Candidate] = (),
    ) -> None:
        self.lab, self.job, self.candidates, self.building = lab, lab.job, candidates, building
        self.seen = Observations()
        seams = tuple(i for i in range(1, len(candidates)) if candidates[i].python != candidates[i - 1].python)
        self.line = Line(
            weights=np.ones(len(candidates) - 1) if weights is None else np.array(weights),
            costs=np.array([BUILD_COST if self._needs_build(each) else WHEEL_COST for each in candidates]),
            min_effect=self.job.min_effect,
            seams=seams if len(candidates) > 2 else (),
            yes_or_no=not self.job.metric.read,
            failure_rate=lab.failure_rate(),
            find_fix=self.job.options.find_fix,
        )
        self._essential = [*essential, *(candidates[i] for seam in self.line.seams for i in (seam - 1, seam))]
        self._gaps: Sequence[Gap] = [(0, len(candidates) - 1)]
        self._ahead = ExitStack()

    def search(self) -> Conclusion:
        with self._ahead:
            while True:
                self._observe()
                action = decide(self.line, self.seen)
                if isinstance(action, Conclusion):
                    self._refuse_constant_failure()
                    return action
                try:
                    self._build(action) if isinstance(action, Build) else self._measure(action)
                except OutOfTime:
                    self.seen.out_of_time = True

    def _refuse_constant_failure(self) -> None:
        ends = [self.candidates[0], self.candidates[-1]]
        if all(end in self._essential and end in self.lab.last_failure and end not in self.lab.first for end in ends):
            failures = " ".join(f"On {end}, {self.lab.last_failure[end].rstrip('.')}." for end in ends)
            raise BadRequest(f"the workload fails on both ends. {failures} Mend the workload or its inputs.")

    def _needs_build(self, candidate: Candidate) -> bool:
        return bool(candidate.commit and self.building and not self.building.builder.cached(candidate.name))

    def _observe(self) -> None:
        seen, building = self.seen, self.building
        refuse_untestable(self.lab, self._essential)
        seen.untestable = {i for i, candidate in enumerate(self.candidates) if candidate in self.lab.untestable}
        seen.out_of_time |= self.job.budget.seconds_left <= 0
        if building:
            running = building.builder.running()
            seen.building = {i for i, candidate in enumerate(self.candidates) if candidate.name in running}
            seen.slots = building.slots()
            unbuilt = set(np.flatnonzero(self.line.costs == BUILD_COST).tolist()) - seen.ready - seen.building
            seen.unaffordable = set() if building.can_afford_another() else unbuilt - seen.untestable

    def _build(self, action: Build) -> None:
        self._gaps = action.gaps
        self._show_outlook()
        wanted = {self.candidates[position].name: position for position in action.positions}
        prebuilt = [
            p for p in action.positions if not self.candidates[p].commit or self.candidates[p] in self.lab.runtimes
        ]
        for position in prebuilt:
            if self.lab.prepare(self.candidates[position]):
                self.seen.ready.add(position)
        if prebuilt:
            self._fetch_ahead(prebuilt[0], action.gaps[0])
            return
        assert self.building
        if any(self.line.costs[position] == BUILD_COST for position in action.positions):
            commits_only = all(candidate.commit for candidate in self.candidates)
            self.building.announce(expected_builds(self.line.weights.tolist()) if commits_only else len(wanted))
        for outcome in self.building.obtain(list(wanted)):
            if outcome.commit in wanted and self.lab.prepare(self.candidates[wanted[outcome.commit]], outcome):
                self.seen.ready.add(wanted[outcome.commit])

    def _fetch_ahead(self, position: int, gap: Gap) -> None:
        """Whichever side of `position` the step is on, the next wheel is then on its way."""
        halves = [(gap[0], position), (position, gap[1])] if gap[0] < position < gap[1] else []
        likely = [self.candidates[cut] for half in halves for cut in probes.best_cuts(self.line, self.seen, half, 1)]
        wheels = [wheel for each in likely if (wheel := wheel_for(each.wheels, each.python))]
        self._ahead.close()
        self._ahead.enter_context(self.job.catalog.fetching_ahead(wheels))

    def _measure(self, action: Measure) -> None:
        if action.purpose != Purpose.SEARCH:
            # Verdicts come from a quiet machine.
            self._ahead.close()
        if action.purpose == Purpose.CONFIRM:
            self._gaps = [(action.positions[0], action.positions[-1])]
        self._show_outlook(confirming=action.purpose == Purpose.CONFIRM)
        chosen = [self.candidates[position] for position in action.positions]
        usable = self.seen.ready - self.seen.untestable
        reference = self.candidates[max(usable) if self.line.find_fix else min(usable)]
        for _ in range(action.blocks):
            values = self.lab.block(chosen, action.purpose.value, reference)
            if values is None:
                return
            self.seen.blocks.append(Block(action.purpose, action.positions, values))

    def _show_outlook(self, *, confirming: bool = False) -> None:
        sizes = [newer - older for older, newer in self._gaps]
        halvings = 0 if confirming else sum(math.ceil(math.log2(size)) for size in sizes)
        processes = halvings * PROCESSES_PER_HALVING + len(sizes) * PROCESSES_TO_CONFIRM
        seconds = processes * self.lab.seconds_per_process()
        if self.building and halvings and self.candidates[1].commit:
            seconds += self.building.builder.estimate_seconds(halvings) or 0
        ranges = ", ".join(f"{self.candidates[older]} to {self.candidates[newer]}" for older, newer in self._gaps)
        left = f"{sum(sizes)} candidate{'s' * (sum(sizes) > 1)} left"
        self.job.progress.outlook(f"{'Confirming ' * confirming}{ranges}: {left}; about {rough_duration(seconds)}")
