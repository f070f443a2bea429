"""Judges each position against the first, in blocks that hold every position still in question."""

from ort_bisect.search.comparison import HINT, Judgement, as_measured, as_sought, in_shared_rounds
from ort_bisect.search.model import Conclusion, Found, Line, Measure, Observations, Purpose


def decide_side_by_side(line: Line, seen: Observations) -> Measure | list[Conclusion]:
    comparisons = {at: in_shared_rounds(seen.blocks, (0, at), line.min_effect) for at in range(1, len(line.costs))}
    judgements = {
        at: each.final_judgement if seen.has_taken_long else each.judgement for at, each in comparisons.items()
    }
    undecided = [at for at, judgement in judgements.items() if judgement == Judgement.UNDECIDED]
    if not undecided or seen.out_of_time:
        return [Conclusion(each.final_judgement.value, each.found((0, at))) for at, each in comparisons.items()]
    return Measure(Purpose.COMPARE, (0, *undecided), rounds=min(comparisons[at].rounds_to_add for at in undecided))


def decide_rough_size(line: Line, seen: Observations) -> Measure | Found | None:
    """Measures two candidates until they hint at the change that is sought. None if they do not, or for an outcome."""
    pair = (0, 1)
    hint = as_sought(line, seen, Purpose.ENDS, pair, HINT)
    if seen.untestable or (line.outcomes and hint.rounds):
        return None
    if hint.is_worse:
        return as_measured(line, seen, Purpose.ENDS, pair, HINT)
    is_open = hint.judgement == Judgement.UNDECIDED and hint.is_worth_a_side_question
    return Measure(Purpose.ENDS, pair) if is_open and not seen.out_of_time else None
