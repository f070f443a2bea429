"""Why memory, load time and the like changed: the parts that moved most, and the experiments that close their gaps."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from ort_bisect.measure.causes import MALLOC, Figures, Part, Switch
from ort_bisect.measure.metric import Metric
from ort_harness.errors import BadWorkload, OutOfTime
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement
from ort_harness.workload.session_changes import with_changes
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.gains import as_gain
from ort_profiles.records import Finding
from ort_profiles.units import in_unit

UNKNOWN = "unknown"
LEAST_PART = 0.2
"""Of the whole change."""
CLOSES, NARROWS = 0.75, 0.5
"""Of the gap. A switch that closes it ends the experiments; failing that, the one that narrows it most is named."""
MOST_ROUNDS = 6
MOST_NOISE, RISK = 0.3, 0.1
"""An experiment has so many rounds that its lowest value is this seldom off by this part of the gap."""

_SUBJECTS = {
    "library": "ONNX Runtime's library itself",
    "malloc": "malloc",
    "workload": "the workload's own code",
    "session": "making the session anew",
    "spinning": "threads that spin while idle",
    "threads": "the thread pools",
}


@dataclass(frozen=True)
class Contender:
    """One side, and how to run it again."""

    name: str
    plan: Plan
    samples: Sequence[Figures]
    run: Callable[[Plan], Measurement | None]


class Levels(NamedTuple):
    better: float
    worse: float

    @property
    def gap(self) -> float:
        return self.worse - self.better


def flat_figures(figures: Figures, stages: Mapping[str, Mapping[str, Any]]) -> Figures:
    own = {f"{stage}.{key}": value for stage, times in stages.items() for key, value in times.items() if value}
    return {**own, **figures}


def cost_findings(
    metric: Metric, better: Contender, worse: Contender, profiles: Comparison | None, *, is_gain: bool
) -> list[Finding]:
    """Largest first. `profiles` has the better side as its good one."""
    assert metric.causes
    sides, findings = (better, worse), []
    unexplained = whole = _usual(metric.total, sides).gap
    parts = metric.causes.parts(worse.samples[-1], worse.plan)
    for gap, part in sorted(((_usual(part.value, sides).gap, part) for part in parts), key=lambda each: -each[0]):
        if min(gap, unexplained) >= LEAST_PART * whole > 0:
            findings.append(_finding(metric, part, sides, profiles, is_gain=is_gain))
            unexplained -= gap
    return findings


def _finding(
    metric: Metric, part: Part, sides: tuple[Contender, Contender], profiles: Comparison | None, *, is_gain: bool
) -> Finding:
    assert metric.causes
    usual, whole, order = _usual(part.value, sides), _usual(metric.total, sides).gap, -1 if is_gain else 1

    def shown(levels: Levels) -> list[str]:
        return [in_unit(each, metric.figures[0].unit) for each in levels[::order]]

    def under(switch: Switch, levels: Levels) -> str:
        on_each = (f"{level} on {side.name}" for level, side in zip(shown(levels), sides[::order], strict=True))
        return f"{switch.words}, it is {' and '.join(on_each)}."

    experiments = _Experiments(part, sides)
    figures: dict[str, Any] = {"part": part.words, "good": round(usual.better), "bad": round(usual.worse)}
    share, evidence = min(1, usual.gap / whole), []
    if found := experiments.closing(part.switches):
        switch, levels = found
        subject, share = switch.subject, share * (1 - max(0, levels.gap) / usual.gap)
        evidence.append(f"With {under(*found)}")
        figures |= {"good_with_switch": round(levels.better), "bad_with_switch": round(levels.worse)}
        figures |= {} if switch.edit else {"settings": asdict(switch.changes)}
    else:
        subject = part.otherwise if experiments.are_complete else ""
        if experiments.tried:
            evidence.append(f"The gap stays with {', or '.join(switch.words for switch in experiments.tried)}.")
    if part.is_resident and (freed := experiments.closing([MALLOC])):
        subject = subject if found else MALLOC.subject
        evidence.append(f"That memory was freed, and malloc keeps it: with {under(*freed)}")
    if part.detail and profiles:
        evidence.append(part.detail(profiles))
    moved = "{} went from {} to {}.".format(part.words, *shown(usual))
    it = "It" if usual.gap >= CLOSES * whole else f"About {5 * round(20 * usual.gap / whole)}% of it"
    lead = f"{it} is {_SUBJECTS.get(subject, f'the {subject}')}: {moved}" if subject else moved[0].upper() + moved[1:]
    text = " ".join(filter(None, [lead, *evidence]))
    finding = Finding(metric.causes.kind, subject or UNKNOWN, text, "", round(share, 3), figures)
    return as_gain(finding) if is_gain else finding


class _Experiments:
    def __init__(self, part: Part, sides: tuple[Contender, Contender]) -> None:
        self._part, self._sides, self._gap = part, sides, _usual(part.value, sides).gap
        self._rounds = next(filter(self._are_enough, range(1, MOST_ROUNDS + 1)), 0)
        self.tried: list[Switch] = []
        self.are_complete = True
        """Whether every switch was tried, or would have changed nothing."""

    def closing(self, switches: Sequence[Switch]) -> tuple[Switch, Levels] | None:
        """The first that closes the gap, or else the one that narrows it most, if that is by enough."""
        results = []
        for switch in switches:
            if levels := self._try(switch):
                results.append((switch, levels))
                if levels.gap <= (1 - CLOSES) * self._gap:
                    break
        narrowing = [result for result in results if result[1].gap <= (1 - NARROWS) * self._gap]
        return min(narrowing, key=lambda result: result[1].gap, default=None)

    def _are_enough(self, rounds: int) -> bool:
        shares = [RISK, 1 - RISK ** (1 / rounds)]
        spreads = (np.ptp(np.quantile(list(map(self._part.value, side.samples)), shares)) for side in self._sides)
        return bool(max(spreads) <= MOST_NOISE * self._gap)

    def _try(self, switch: Switch) -> Levels | None:
        levels = None
        with (
            suppress(OutOfTime),
            TemporaryDirectory(prefix="ort-bisect-") as one,
            TemporaryDirectory(prefix="ort-bisect-") as other,
        ):
            plans = [_under(switch, side.plan, Path(at)) for side, at in zip(self._sides, (one, other), strict=True)]
            if plans == [side.plan for side in self._sides]:
                return None
            levels = self._side_by_side(plans) if self._rounds else None
        self.tried += [switch] if levels else []
        self.are_complete &= bool(levels)
        return levels

    def _side_by_side(self, plans: Sequence[Plan | None]) -> Levels | None:
        values: list[list[float]] = [[], []]
        for at in [0, 1] * self._rounds:
            plan = plans[at]
            if not (measurement := plan and self._sides[at].run(plan)):
                return None
            values[at].append(self._part.value(flat_figures(measurement.figures, measurement.stages)))
        return Levels(*(max(0, min(own)) for own in values))


def _under(switch: Switch, plan: Plan, folder: Path) -> Plan | None:
    """None if the switch cannot be applied."""
    if switch.changes.provider_options and not plan.uses_gpu:
        return plan
    if not switch.edit:
        return with_changes(replace(plan, env={**plan.env, **switch.env}), switch.changes)
    try:
        stages = [switch.edit(stage, folder) if stage.model else stage for stage in plan.stages]
    except BadWorkload:
        return None
    if stages == plan.stages:
        return plan if stages else None
    return with_changes(replace(plan, stages=stages), switch.changes)


def _usual(value: Callable[[Figures], float], sides: tuple[Contender, Contender]) -> Levels:
    return Levels(*(_level(list(map(value, side.samples))) for side in sides))


def _level(values: Sequence[float]) -> float:
    """Noise only ever adds, so a low value is the truer."""
    return max(0, float(np.quantile(values, 0.25, method="lower")))
