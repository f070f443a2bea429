"""The search's next action."""

from ort_bisect.search import probes
from ort_bisect.search.figures import FigureSearch
from ort_bisect.search.model import Action, Answer, Build, Conclusion, Line, Observations
from ort_bisect.search.outcomes import decide_outcomes


def decide(line: Line, seen: Observations) -> Action:
    """Where an end of the line is untestable, the outermost candidate that works stands in for it."""
    known = sorted(({seen.same.get(end, end) for end in (0, len(line.costs) - 1)} | seen.ready) - seen.untestable)
    joints = [position for seam in line.seams for position in (seam - 1, seam)]
    ends = (*known[:1], *joints, *known[1:][-1:])
    if missing := [position for position in ends if position not in seen.ready]:
        if seen.out_of_time or seen.unaffordable.intersection(missing):
            return Conclusion(Answer.OUT_OF_BUDGET)
        gap = (0, len(line.costs) - 1)
        return probes.choose_builds(line, seen, [gap], missing) if seen.slots > 1 else Build(tuple(missing), (gap,))
    if len(known) < 2:
        if seen.same and not seen.untestable:
            return Conclusion(Answer.NONE)
        is_spent = seen.out_of_time or seen.unaffordable
        return _further_out(line, seen, known) or Conclusion(Answer.OUT_OF_BUDGET if is_spent else Answer.UNTESTABLE)
    action = decide_outcomes(line, seen, ends) if line.outcomes else FigureSearch(line, seen, ends).decide()
    if isinstance(action, Conclusion) and action.answer in (Answer.NONE, Answer.OPPOSITE):
        return _further_out(line, seen, known) or action
    return action


def _further_out(line: Line, seen: Observations, known: list[int]) -> Build | None:
    """A build between an untestable end and the candidates that work."""
    last = len(line.costs) - 1
    outer = [(0, known[0]), (known[-1], last)] if known else [(0, last)]
    failures = sum(any(older <= position <= newer for older, newer in outer) for position in seen.untestable)
    gaps = [gap for gap in outer if len(probes.buildable(gap, seen))]
    if not gaps or seen.out_of_time or failures >= probes.FAILURES_BEFORE_GIVING_UP:
        return None
    return probes.choose_builds(line, seen, sorted(gaps, key=lambda gap: -line.weights[gap[0] : gap[1]].sum()))
