"""What it takes for a piece to show the same regression as the whole, and not just any."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ort_bisect.change import Change
from ort_bisect.measure.differences import differences, whole_output
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.outputs import outputs_to_follow
from ort_bisect.measure.trial import Sides
from ort_bisect.search.comparison import HINT, ROUNDS_TO_STAND_APART, PairComparison
from ort_bisect.shrink import leads
from ort_bisect.shrink.graph import Cut
from ort_bisect.shrink.pair import Pair
from ort_bisect.shrink.strategy import Leads
from ort_bisect.shrink.whole import Whole
from ort_bisect.verdict.tables import side_by_side
from ort_harness.errors import ProcessFailed
from ort_harness.plan import recorded_name
from ort_profiles.findings.kind import Cause, SourceArea
from ort_profiles.findings.kinds import kind_of, pointer_of
from ort_profiles.records import Finding

LEAST_SHARE = 1 / 3
"""Of the whole's loss, what a piece must keep."""
LEAST_LOST_OVERLAP = math.log(1.1)
MOST_TIMED_ITEMS = 64
RISK_OF_MISSING = 0.05
SECONDS_FOR_A_CLOSE_CALL = 12
"""Where processes start slowly, as on a GPU, a piece near the threshold would take minutes, and be a poor answer."""


class Symptom(ABC):
    is_between_stages = False
    """Whether the loss lies in what runs beside what. It then takes two threads to show, and any values will do."""

    def __init__(self, change: Change, log: TrialLog) -> None:
        self._change, self._log = change, log

    def items(self, count: int) -> int:
        """How many items a piece is fed at first, where the workload goes through `count`."""
        return count

    @abstractmethod
    def locate(self, whole: Whole, copy: Pair) -> Leads | None:
        """Comes first. None if the working copy is seen not to show it."""

    @abstractmethod
    def shows(self, pair: Pair, cut: Cut) -> bool: ...


def symptom_of(change: Change, log: TrialLog) -> Symptom:
    if change.goal.figure:
        return Slowdown(change, log) if change.goal.is_about_speed else Excess(change, log)
    return ChangedOutput(change, log) if change.goal.is_about_outputs else SameFailure(change, log)


class SameFailure(Symptom):
    """The bad candidate fails with the same words, in the same operator, and the good one runs."""

    _known: ProcessFailed | None = None

    def locate(self, whole: Whole, copy: Pair) -> Leads | None:
        # Its words may hold names, so pieces are held to those of the working copy.
        failure, original = self._failure(copy), self._log.failures(self._change.bad)[-1].failure
        if not failure or (failure.failure.kind, failure.failure.operator) != (original.kind, original.operator):
            return None
        self._known = failure
        return leads.from_failure(whole, str(failure))

    def shows(self, pair: Pair, cut: Cut) -> bool:
        failure = self._failure(pair)
        if not (failure and self._known and failure.is_like(self._known)):
            return False
        pair.measure(pair.good)
        return pair.log.have_run(pair.good)

    def _failure(self, pair: Pair) -> ProcessFailed | None:
        rate = self._log.failure_rate()
        for _ in range(1 if rate == 1 else math.ceil(math.log(RISK_OF_MISSING) / math.log(1 - rate))):
            if pair.measure(pair.bad) is None or pair.log.failures(pair.bad):
                break
        return next(iter(pair.log.failures(pair.bad)), None)


class ChangedOutput(Symptom):
    """One output is followed. It is sought among the nodes that it depends on, fed the good candidate's values."""

    _is_missing = False

    def items(self, count: int) -> int:
        """Up to the first that differs. One that is overwritten or unstable may need a second."""
        good, bad = map(self._log.first_process, self._change.sides)
        changes = (each for each in differences(good, bad) if each.beyond_rounding and not each.unstable)
        return min((each.item + 1 for each in changes if not each.is_overwritten), default=2)

    def locate(self, whole: Whole, copy: Pair) -> Leads | None:
        changed = self._changed(copy)
        findings = copy.explain(with_profiles=False)[0] if changed else []
        if not findings:
            return None
        followed = [name for name in changed if whole_output(name, [findings[0].subject]) == findings[0].subject]
        self._is_missing = any(_is_missing(copy, name) for name in followed)
        for stage in whole.stages:
            for output in stage.plan.outputs:
                if recorded_name(whole.plan, stage.plan.name, output) == findings[0].subject:
                    among = whole.upstream(stage, output)
                    return (
                        leads.around_last(among) if self._is_missing else leads.from_changed_output(findings[0], among)
                    )
        return leads.from_changed_output(findings[0], whole.graph.nodes)

    def shows(self, pair: Pair, cut: Cut) -> bool:
        # A cut makes outputs of inner results, which some releases then lose. That is a fault of its own.
        return any(_is_missing(pair, name) == self._is_missing for name in self._changed(pair))

    def _changed(self, pair: Pair) -> frozenset[str]:
        if pair.measure(pair.good, pair.bad) is None:
            return frozenset()
        return outputs_to_follow(Sides(pair.good, pair.bad), None, pair.log)


def _is_missing(pair: Pair, output: str) -> bool:
    return output not in pair.log.outputs(pair.bad)


class Excess(Symptom):
    """More memory, a longer load. Any process has some of these, so a piece must keep a part of the loss itself."""

    def items(self, count: int) -> int:
        return min(count, MOST_TIMED_ITEMS)

    def locate(self, whole: Whole, copy: Pair) -> Leads | None:
        return Leads()

    def shows(self, pair: Pair, cut: Cut) -> bool:
        """A hint is enough: only the last piece must be proved."""
        good, bad = np.empty(0), np.empty(0)
        deadline = time.monotonic() + SECONDS_FOR_A_CLOSE_CALL
        while (values := pair.measure(pair.good, pair.bad)) is not None:
            good, bad = np.append(good, values[0]), np.append(bad, values[1])
            least = max(self._change.goal.min_effect, self._least_difference(good.min()))
            comparison = PairComparison(good, bad, least, HINT)
            is_overdue = comparison.rounds >= ROUNDS_TO_STAND_APART and time.monotonic() > deadline
            if comparison.is_worse or comparison.is_no_worse or is_overdue or not comparison.is_worth_a_side_question:
                return comparison.change >= least
        return False

    def _least_difference(self, good_badness: float) -> float:
        good, bad = (self._log.typical(side, lambda sample: sample.value) for side in self._change.sides)
        return math.log1p(LEAST_SHARE * max(0, bad - good) / math.exp(good_badness))


class Slowdown(Excess):
    """The piece is slower, and for the reason that leads the whole's findings."""

    _cause: Finding | None = None
    _suspects: Sequence[Cut] = ()

    def locate(self, whole: Whole, copy: Pair) -> Leads | None:
        findings, sides = copy.explain()
        if self._cause and leads.operators_of(self._cause):
            findings = [each for each in findings if leads.is_same_cause(self._cause, [each])]
        cause = next(iter(findings), None)
        self._cause = self._cause or cause
        times_alone = [self._time_alone(stage.name) for stage in self._change.good.workload.plan.stages]
        self.is_between_stages = len(whole.stages) == len(times_alone) > 1 and self._has_lost_overlap()
        if self.is_between_stages:
            return leads.between_stages(whole, times_alone, sides[1] if sides else None)
        found = leads.from_slowdown(whole, cause, *sides) if sides else Leads()
        self._suspects = found.guesses if found.is_located else ()
        return found

    def shows(self, pair: Pair, cut: Cut) -> bool:
        if not super().shows(pair, cut):
            return False
        if not self._cause or cut in self._suspects[:1]:
            return True
        if leads.operators_of(self._cause):
            return leads.is_same_cause(self._cause, pair.explain()[0])
        return kind_of(self._cause).is_vague or any(each.kind == self._cause.kind for each in pair.explain()[0])

    def _least_difference(self, good_badness: float) -> float:
        size = self._change.size
        least = LEAST_SHARE * (size.interval[0] if size and size.interval else 0)
        # A few nodes hide less behind another stage than all do.
        return min(least, LEAST_LOST_OVERLAP) if self.is_between_stages else least

    def _has_lost_overlap(self) -> bool:
        """The samples tell where there is no profile of a GPU."""
        if self._cause and kind_of(self._cause).cause is Cause.OPERATORS:
            return False
        if self._cause and pointer_of(self._cause) is SourceArea.STREAMS:
            return True
        return leads.is_lost_between_stages(side_by_side(self._change, self._log).rows)

    def _time_alone(self, stage: str) -> float:
        return self._log.typical(self._change.good, lambda each: each.stages[stage].alone if each.stages else None)
