"""The search's next action."""

from ort_bisect.search import probes
from ort_bisect.search.figures import FigureSearch
from ort_bisect.search.model import Action, Answer, Build, Conclusion, Line, Observations
from ort_bisect.search.yes_or_no import decide_yes_or_no


def decide(line: Line, seen: Observations) -> Action:
    usable = [position for position in range(len(line.costs)) if position not in seen.untestable]
    failed_at_ends = len(line.costs) - (usable[-1] - usable[0] + 1) if usable else 0
    if len(usable) < 2 or failed_at_ends >= probes.FAILURES_BEFORE_GIVING_UP:
        return Conclusion(Answer.UNTESTABLE)
    ends = (usable[0], *(position for seam in line.seams for position in (seam - 1, seam)), usable[-1])
    missing = [position for position in ends if position not in seen.ready]
    if missing:
        if seen.out_of_time or seen.unaffordable.intersection(missing):
            return Conclusion(Answer.OUT_OF_BUDGET)
        gap = (ends[0], ends[-1])
        return probes.choose_builds(line, seen, [gap], missing) if seen.slots > 1 else Build(tuple(missing), (gap,))
    return decide_yes_or_no(line, seen, ends) if line.yes_or_no else FigureSearch(line, seen, ends).decide()
