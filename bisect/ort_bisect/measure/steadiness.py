"""Tells whether a program behaves otherwise on another candidate, or varies by itself."""

from collections.abc import Callable

from ort_bisect.measure.behaviour import ERRORS, PRINTED, Fact, Trait
from ort_bisect.measure.differences import (
    Process,
    have_identical_calls,
    printed_differences,
    response_differences,
    response_fact,
    result_differences,
    stage_facts,
)
from ort_bisect.measure.trial import Trial
from ort_harness.process.measure import Measurement

REPEATS = 6
"""On each side. A program that tosses a coin then passes for changed once in 8,000 times."""


def check_steadiness(one: Process, other: Process, run: Callable[[Trial], Measurement | None]) -> None:
    """Tells their workload, of each fact in which the two differ, whether it repeats on both sides.

    `run` gives a further process of a trial, with its outputs.
    """
    is_steady = one.trial.workload.is_steady
    doubted = {fact for fact in _differing(one, other) if str(fact) not in is_steady}
    if one.trial == other.trial:
        is_steady.update({str(fact): False for fact in doubted})
        return
    if PRINTED in doubted and have_identical_calls(one, other):
        doubted.remove(PRINTED)
    repeats = REPEATS
    if doubted and any(change.beyond_rounding for change in result_differences(one, other)):
        # Other results explain other text and other numbers of calls. Of responses, they leave only ids to sort out.
        repeats = REPEATS if any(fact.trait in ERRORS for fact in doubted) else 1
        doubted = {fact for fact in doubted if fact.trait in (*ERRORS, Trait.RESPONDS)}
    varying = set[Fact]()
    for _ in range(repeats):
        if doubted <= varying:
            break
        for side in (other, one):
            if again := run(side.trial):
                varying |= _differing(side, Process(side.trial, again))
    by_chance = {fact for fact in varying if fact.trait == Trait.COUNT_OF_INPUT}
    is_steady.update({str(fact): fact not in varying for fact in doubted | by_chance})


def _differing(one: Process, other: Process) -> set[Fact]:
    facts = {*stage_facts(one, other), *map(response_fact, response_differences(one, other))}
    # Without sessions, what a program prints is an output like any other.
    if one.measurement.stages and any(change.beyond_rounding for change in printed_differences(one, other)):
        facts.add(PRINTED)
    return facts
