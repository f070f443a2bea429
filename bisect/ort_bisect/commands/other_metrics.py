"""Every process yields all figures. Where the metric that was asked for is flat, this says what another one shows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ort_bisect.change import Change
from ort_bisect.errors import BadRequest
from ort_bisect.measure.log import paired
from ort_bisect.measure.metric import FigureMetric
from ort_bisect.measure.metrics import NAMES, load_metric
from ort_bisect.search.comparison import GUESS, PairComparison
from ort_common.sentences import Sentence, joined, named, private, public, say
from ort_common.system.shell import command_line
from ort_profiles.records import Sample
from ort_profiles.units import in_unit

CLEAR = math.log(1.15)
CLEAR_GROWTH = math.log(3)
"""Only two processes of each side look for a leak, but theirs is a count and no timing."""
LEAST_SHARE_OF_RATE = 0.9


@dataclass(frozen=True)
class Rise:
    name: str
    metric: FigureMetric
    size: float
    well: float
    ill: float


def other_metric_notes(
    changes: Sequence[Change], samples: Sequence[Sample], arguments: Sequence[str]
) -> Iterator[Sentence]:
    """`arguments` is the command line, or empty if there was none."""
    for change in changes:
        yield from _unmet_rates(change, samples)
        rises = [] if change.is_step else sorted(_rises(change, samples), key=lambda rise: -rise.size)
        if rises:
            yield _note(change, rises, arguments)


def _rises(change: Change, samples: Sequence[Sample]) -> Iterator[Rise]:
    rounds = paired(samples, *(side.label for side in change.sides))
    for name, metric in _alternatives(change):
        known = [pair for pair in rounds if all(map(metric.is_in, pair))]
        if not known:
            continue
        well, ill = np.median([[metric.total(sample.figures) for sample in pair] for pair in known], axis=0)
        comparison = PairComparison(*metric.badness_by_side(known), max(CLEAR, change.goal.min_effect))
        large_growth = replace(comparison, effect=max(CLEAR_GROWTH, comparison.effect), risk=GUESS)
        if ill - well > metric.notable and (comparison.is_worse or (metric.is_growth and large_growth.is_worse)):
            yield Rise(name, metric, comparison.change, well, ill)


def _alternatives(change: Change) -> Iterator[tuple[str, FigureMetric]]:
    """The other numbers that this workload could be searched by."""
    workload, keys = change.good.workload, {change.goal.figure and change.goal.figure.key}
    for name in NAMES:
        try:
            metric = load_metric(name).suited_to(workload, on_gpu=workload.plan.uses_gpu)
        except BadRequest:
            continue
        if isinstance(metric, FigureMetric) and not metric.is_printed and metric.key not in keys:
            keys.add(metric.key)
            yield name, metric


def _note(change: Change, rises: Sequence[Rise], arguments: Sequence[str]) -> Sentence:
    def levels(rise: Rise) -> Sentence:
        figures = (rise.ill, rise.well) if change.goal.find_fix else (rise.well, rise.ill)
        before, after = (public(in_unit(each, rise.metric.unit)) for each in figures)
        return say("{noun} goes from {before} to {after}", noun=public(rise.metric.noun), before=before, after=after)

    first, *others = rises
    option = f"use --metric {first.name}"
    lead = say(
        "Another metric is clearly {worse} on {bad} than on {good}: {levels}. To follow that, {how}.",
        worse=public("better" if change.goal.find_fix else "worse"),
        bad=named(change.bad),
        good=named(change.good),
        levels=levels(first),
        how=private(f"run `{_with_metric(arguments, first.name)}`", instead=option) if arguments else public(option),
    )
    also = (say("Also, {levels} (--metric {name}).", levels=levels(rise), name=public(rise.name)) for rise in others)
    return joined([lead, *also])


def _with_metric(arguments: Sequence[str], name: str) -> str:
    """The command line with another metric. `--figure` and `--fail-on` are dropped, since they may override it."""
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    words, kept = iter(arguments[:cut]), []
    for word in words:
        if word in ("--metric", "--figure", "--fail-on"):
            next(words)
        elif not word.startswith(("--metric=", "--figure=", "--fail-on=", "--higher-is-better")):
            kept.append(word)
    return command_line(["ort-bisect", *kept, "--metric", name, *arguments[cut:]])


def _unmet_rates(change: Change, samples: Sequence[Sample]) -> Iterator[Sentence]:
    for trial in (change.good, change.bad):
        asked = trial.workload.plan.rate
        rates = [each.figures["rate"] for each in samples if each.candidate == trial.label and "rate" in each.figures]
        if asked and rates and (reached := np.median(rates)) < LEAST_SHARE_OF_RATE * asked:
            yield say(
                "{trial} keeps up with only {reached:.3g} of the workload's {asked:g} items a second. Items queue up, "
                "so their latency grows for as long as a process runs.",
                trial=named(trial),
                reached=float(reached),
                asked=asked,
            )
