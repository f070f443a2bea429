"""The search for where a failure began or ended: a crash, or a changed output.

One failure shows that a candidate fails. Passing shows less, since a failure may come only now and then, so a
candidate must pass so many times that one which fails at the known rate would hardly have done so.
"""

import math

import numpy as np

from ort_bisect.search import probes
from ort_bisect.search.model import Action, Answer, Conclusion, Found, Line, Measure, Observations, Purpose

PASSES_TO_CLEAR_THE_ENDS = 30
RISK_WHILE_NARROWING = 0.05
RISK_OF_A_VERDICT = 0.001
MOST_RUNS = 400


def decide_yes_or_no(line: Line, seen: Observations, ends: tuple[int, ...]) -> Action:
    failures, runs = np.zeros((2, len(line.costs)))
    for block in seen.blocks:
        failures[list(block.positions)] += block.values.sum(axis=0)
        runs[list(block.positions)] += len(block.values)
    whole = (ends[0], ends[-1])
    # From the end that should pass towards the end that should fail.
    ordered = sorted(seen.ready - seen.untestable, reverse=line.find_fix)
    passing_end, failing_end = ordered[0], ordered[-1]

    def measure(purpose: Purpose, *positions: int) -> Action:
        return Conclusion(Answer.OUT_OF_BUDGET) if seen.out_of_time else Measure(purpose, tuple(sorted(positions)))

    to_clear = min(max(PASSES_TO_CLEAR_THE_ENDS, _passes_needed(RISK_OF_A_VERDICT, line.failure_rate)), MOST_RUNS)
    if not failures[failing_end] and runs[failing_end] < to_clear:
        return measure(Purpose.ENDS, *(whole if not runs[passing_end] else [failing_end]))
    if failures[passing_end]:
        return Conclusion(Answer.NOISY if failures[failing_end] else Answer.OPPOSITE)
    if not failures[failing_end]:
        return Conclusion(Answer.NONE)

    first_failing = next(position for position in ordered if failures[position])
    last_passing = ordered[ordered.index(first_failing) - 1]
    gap = (min(last_passing, first_failing), max(last_passing, first_failing))
    # A candidate's first failure is what made it count as failing, so it says nothing of the rate.
    failing = failures > 0
    rate = ((failures[failing] - 1).sum() + 1) / ((runs[failing] - 1).sum() + 2)
    enough = _passes_needed(RISK_WHILE_NARROWING, rate)
    if seen.out_of_time:
        cleared = [p for p in ordered[: ordered.index(first_failing)] if runs[p] >= enough]
        edges = sorted([cleared[-1] if cleared else passing_end, first_failing])
        return Conclusion(Answer.STEPS, steps=(Found((edges[0], edges[1]), 0, None, confirmed=False),))
    if runs[last_passing] >= MOST_RUNS:
        return Conclusion(Answer.NOISY)
    if len(probes.buildable(gap, seen)):
        if runs[last_passing] < enough:
            return measure(Purpose.SEARCH, last_passing)
        return probes.choose_builds(line, seen, [gap])
    fresh = seen.rounds(Purpose.CONFIRM, gap)
    # If both failed at the same rate, each failure would be as likely on either side, whatever that rate is.
    if fresh.sum() < math.log2(1 / RISK_OF_A_VERDICT):
        return measure(Purpose.CONFIRM, *gap)
    return Conclusion(Answer.STEPS, steps=(Found(gap, 0, None),))


def _passes_needed(risk: float, rate: float) -> float:
    return math.log(risk) / math.log(1 - min(rate, 0.9))
