"""Why memory, load time and the like changed: the part that moved most, and the experiment that closes its gap."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ort_bisect.measure.causes import Figures, Part, Switch
from ort_bisect.measure.metric import Metric
from ort_harness.errors import BadWorkload, OutOfTime
from ort_harness.measure import Measurement
from ort_harness.plan import Plan
from ort_harness.session_changes import with_changes
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.gains import as_gain
from ort_profiles.records import Finding
from ort_profiles.units import in_unit

UNKNOWN = "unknown"
LEAST_PART = 0.3
"""Of the whole change."""
CLOSES, NARROWS = 0.75, 0.5
"""Of the gap. A switch that closes it ends the experiments; failing that, the one that narrows it most is named."""
ROUNDS_BY_NOISE = ((0.1, 1), (0.3, 2), (0.6, 4))
"""By the spread of one side's samples over the gap. Past the last, an experiment could show nothing."""

_SUBJECTS = {
    "library": "ONNX Runtime's library itself",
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


@dataclass
class Experiments:
    levels: dict[int, tuple[float, float]] = field(default_factory=dict)
    """By the position of the switch, the part's value on the better side and on the worse."""
    are_complete: bool = False
    """Whether every switch was tried, or would have changed nothing."""


def flat_figures(figures: Figures, stages: Mapping[str, Mapping[str, Any]]) -> Figures:
    own = {f"{stage}.{key}": value for stage, times in stages.items() for key, value in times.items() if value}
    return {**own, **figures}


def cost_finding(
    metric: Metric, better: Contender, worse: Contender, profiles: Comparison | None, *, is_gain: bool
) -> Finding | None:
    """`profiles` has the better side as its good one."""
    assert metric.causes

    def levels(value: Callable[[Figures], float]) -> tuple[float, float]:
        return _level(list(map(value, better.samples))), _level(list(map(value, worse.samples)))

    def shown(pair: tuple[float, float]) -> list[str]:
        return [in_unit(each, metric.figures[0].unit) for each in (pair[::-1] if is_gain else pair)]

    part = max(metric.causes.parts(worse.samples[-1], worse.plan), key=lambda part: _gap(levels(part.value)))
    own, whole = levels(part.value), _gap(levels(metric.total))
    if not _gap(own) >= LEAST_PART * whole > 0:
        return None
    tried = _experiments(part, (better, worse), _gap(own))
    closed = {number: 1 - max(0, _gap(pair)) / _gap(own) for number, pair in tried.levels.items()}
    best = max(closed, key=lambda number: closed[number], default=None)
    moved = "{} went from {} to {}".format(part.words, *shown(own))
    figures: dict[str, Any] = {"part": part.words, "good": round(own[0]), "bad": round(own[1])}
    share = min(1, _gap(own) / whole)
    if best is not None and closed[best] >= NARROWS:
        switch, share = part.switches[best], share * closed[best]
        subject, names = switch.subject, (worse.name, better.name) if is_gain else (better.name, worse.name)
        on_each = " and ".join(
            f"{level} on {name}" for level, name in zip(shown(tried.levels[best]), names, strict=True)
        )
        evidence = f"With {switch.words}, it is {on_each}."
        figures |= {"good_with_switch": round(tried.levels[best][0]), "bad_with_switch": round(tried.levels[best][1])}
        figures |= {} if switch.edit else {"settings": asdict(switch.changes)}
    else:
        subject = part.otherwise if tried.are_complete else ""
        evidence = ", or ".join(part.switches[number].words for number in closed)
        evidence = evidence and f"The gap stays with {evidence}."
    cause = f"it is {_SUBJECTS.get(subject, f'the {subject}')}: " if subject else ""
    sentences = [f"{cause}{moved}.", evidence, part.detail(profiles) if part.detail and profiles else ""]
    text = " ".join(filter(None, sentences))
    finding = Finding(metric.causes.kind, subject or UNKNOWN, text[0].upper() + text[1:], "", round(share, 3), figures)
    return as_gain(finding) if is_gain else finding


def _experiments(part: Part, sides: Sequence[Contender], gap: float) -> Experiments:
    spread = max(float(np.ptp(np.quantile(list(map(part.value, side.samples)), [0.1, 0.6]))) for side in sides)
    rounds = next((rounds for noise, rounds in ROUNDS_BY_NOISE if spread <= noise * gap), 0)
    tried, failures = Experiments(are_complete=not part.switches), 0
    with suppress(OutOfTime):
        for number, switch in enumerate(part.switches if rounds else ()):
            with TemporaryDirectory(prefix="ort-bisect-") as one, TemporaryDirectory(prefix="ort-bisect-") as other:
                plans = [_under(switch, side.plan, Path(at)) for side, at in zip(sides, (one, other), strict=True)]
                if plans == [side.plan for side in sides]:
                    continue
                if not (pair := _side_by_side(part, sides, plans, rounds)):
                    failures += 1
                    continue
            tried.levels[number] = pair
            if _gap(pair) <= (1 - CLOSES) * gap:
                break
        tried.are_complete |= bool(rounds and not failures)
    return tried


def _under(switch: Switch, plan: Plan, folder: Path) -> Plan | None:
    """None if the switch cannot be applied."""
    if switch.changes.provider_options and not plan.uses_gpu:
        return plan
    if not switch.edit:
        return with_changes(plan, switch.changes)
    try:
        stages = [switch.edit(stage, folder) if stage.model else stage for stage in plan.stages]
    except BadWorkload:
        return None
    if stages == plan.stages:
        return plan if stages else None
    return with_changes(replace(plan, stages=stages), switch.changes)


def _side_by_side(
    part: Part, sides: Sequence[Contender], plans: Sequence[Plan | None], rounds: int
) -> tuple[float, float] | None:
    values: list[list[float]] = [[], []]
    for at in [0, 1] * rounds:
        plan = plans[at]
        if not (measurement := plan and sides[at].run(plan)):
            return None
        values[at].append(part.value(flat_figures(measurement.figures, measurement.stages)))
    return _level(values[0]), _level(values[1])


def _level(values: Sequence[float]) -> float:
    """Noise only ever adds, so a low value is the truer."""
    return max(0, float(np.quantile(values, 0.25, method="lower")))


def _gap(levels: tuple[float, float]) -> float:
    return levels[1] - levels[0]
