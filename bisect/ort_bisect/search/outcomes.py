"""The search for where a failure began or ended: a crash, or a changed output.

One failure shows that a candidate fails. Passing shows less, since a failure may come only now and then, so a
candidate must pass so many times that one which fails at the known rate would hardly have done so.
"""

import math
from itertools import pairwise

import numpy as np

from ort_bisect.search import lasting, probes
from ort_bisect.search.model import Action, Answer, Build, Conclusion, Found, Line, Measure, Observations, Purpose

FEWEST_PASSES = 30
RISK_WHILE_NARROWING = 0.05
RISK_OF_A_VERDICT = 0.001
MOST_RUNS = 600
EXACT_REPEATS = 4


def decide_outcomes(line: Line, seen: Observations, ends: tuple[int, ...]) -> Action:
    """Of several changes it finds the last, which is the one that the newer end has."""
    failures, runs = np.zeros((2, len(line.costs)))
    for block in seen.blocks:
        failures[list(block.positions)] += block.values.sum(axis=0)
        runs[list(block.positions)] += len(block.values)
    whole, failing = (ends[0], ends[-1]), failures > 0
    passing_end, failing_end = reversed(whole) if line.find_fix else whole

    if not failing[failing_end]:
        assert line.outcomes
        rarest = min(line.outcomes.seen, 1 if failing[passing_end] else line.outcomes.rarest)
        to_clear = min(max(FEWEST_PASSES, passes_needed(RISK_OF_A_VERDICT, rarest)), MOST_RUNS)
        if runs[failing_end] < to_clear and not seen.out_of_time:
            return Measure(Purpose.ENDS, (failing_end,) if runs[passing_end] else whole)
        answer = Answer.OPPOSITE if failing[passing_end] else Answer.NONE
        cleared = Found(whole, 0, None, passes=int(runs[failing_end]))
        return Conclusion(answer if cleared.passes >= FEWEST_PASSES else Answer.OUT_OF_BUDGET, cleared)
    if failing[passing_end]:
        return Conclusion(Answer.NOISY)

    # A candidate's first failure is what made it count as failing, so it says nothing of the rate.
    rate = ((failures[failing] - 1).sum() + 1) / ((runs[failing] - 1).sum() + 2)
    unsure = [p for p in seen.ready if not failing[p] and runs[p] < passes_needed(RISK_WHILE_NARROWING, rate)]
    ordered = sorted(seen.ready - seen.untestable - (set(unsure) - set(whole) if seen.out_of_time else set()))
    *earlier, gap = (gap for gap in pairwise(ordered) if failing[gap[0]] != failing[gap[1]])
    # If both failed at the same rate, each failure would be as likely on either side, whatever that rate is.
    is_confirmed = seen.rounds(Purpose.CONFIRM, gap).sum() >= math.log2(1 / RISK_OF_A_VERDICT)
    if not seen.out_of_time:
        if doubted := [position for position in ordered if position in unsure and position >= gap[0]]:
            return Measure(Purpose.SEARCH, (doubted[-1],))
        if len(probes.buildable(gap, seen)):
            return probes.choose_builds(line, seen, [gap])
        if not is_confirmed:
            return Measure(Purpose.CONFIRM, gap) if runs[list(gap)].min() < MOST_RUNS else Conclusion(Answer.NOISY)
        if later := lasting.check_later(line, seen, gap):
            return later
    return Conclusion(
        Answer.STEPS,
        steps=(Found(gap, 0, None, confirmed=bool(is_confirmed)),),
        undone=tuple(Found(each, 0, None, confirmed=False) for each in earlier[::2]),
        unchecked=lasting.unchecked(line, seen, [gap]),
    )


def decide_by_repeats(line: Line, seen: Observations) -> Action:
    """For two candidates. Outputs that repeat exactly leave no rate of failure to estimate."""
    pair = (0, 1)
    if not seen.ready.issuperset(pair):
        return Build(pair, (pair,))
    values = seen.rounds(Purpose.ENDS, pair)
    if len(values) and (values[:, 0].any() or not seen.repeating.issuperset(pair)):
        return decide_outcomes(line, seen, pair)
    if len(values) < EXACT_REPEATS:
        return Conclusion(Answer.OUT_OF_BUDGET) if seen.out_of_time else Measure(Purpose.ENDS, pair)
    if values[:, 1].any():
        return Conclusion(Answer.STEPS, steps=(Found(pair, 0, None),))
    return Conclusion(Answer.NONE, Found(pair, 0, None, passes=len(values)))


def excluded_rate(passes: int) -> float:
    """A failure that comes this often would hardly have let so many processes pass."""
    return float(1 - RISK_OF_A_VERDICT ** (1 / passes))


def passes_needed(risk: float, rate: float) -> float:
    return math.log(risk) / math.log(1 - min(rate, 0.9))
