"""After a decoder's tokens have been judged, asks whether it became far slower at new lengths."""

from collections.abc import Callable
from dataclasses import replace

from ort_bisect.change import Change
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.new_lengths import LEAST_PERCENT, risen_at_new_lengths
from ort_bisect.measure.sampler import Sampler
from ort_bisect.search.model import NOT_AS_SOUGHT
from ort_common.sentences import named, public, say
from ort_profiles.units import duration


def at_new_lengths(asked: Change, log: TrialLog, measure: Callable[[Change], list[Change]]) -> list[Change]:
    """The steps in that figure, or else one change that says why it is unsettled. Empty if it has no large rise."""
    goal = asked.goal
    if not (metric := risen_at_new_lengths(goal.metric, asked.sides, log)):
        return []
    found = measure(replace(asked, goal=replace(goal, metric=metric, percent=max(goal.percent, LEAST_PERCENT))))
    if not found[0].is_step:
        return [] if found[0].answer in NOT_AS_SOUGHT else found
    # A release that slows every step slows these too.
    steps = [each for each in found if risen_at_new_lengths(goal.metric, each.sides, log)]
    return [replace(each, goal=replace(each.goal, percent=goal.percent)) for each in steps]


def note_new_lengths(asked: Change, sampler: Sampler) -> None:
    """For a search that has found steps in another figure."""
    if metric := risen_at_new_lengths(asked.goal.metric, asked.sides, sampler.log):
        well, ill = (sampler.log.typical(side, lambda each: each.figures.get(metric.key)) for side in asked.sides)
        note = say(
            "Also, a token at a new length seems to take {ill} on {slower}, and {well} on {faster}. "
            "`ort-bisect compare` of the two follows that.",
            ill=public(duration(ill)),
            slower=named(asked.sides.ill),
            well=public(duration(well)),
            faster=named(asked.sides.well),
        )
        sampler.notes.add(note)
