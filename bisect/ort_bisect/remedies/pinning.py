"""A changed default can hide a regression. Where none shows, the two are measured again with that default pinned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ort_bisect.change import Change
from ort_bisect.errors import CannotMeasure
from ort_bisect.explain.settings import together
from ort_bisect.measure.essential import EndFails
from ort_bisect.measure.workload import Workload
from ort_bisect.narrow.searcher import Searcher
from ort_bisect.progress import Notes
from ort_bisect.remedies.defaults import ChangedDefault, changed_defaults
from ort_bisect.search.model import NOT_AS_SOUGHT
from ort_bisect.verdict.of_comparison import with_unchecked
from ort_bisect.verdict.wording import between, size
from ort_common.sentences import NOTHING, Sentence, Template, joined, named, public, say
from ort_profiles.records import Result

DOES_NOT_RUN = Template("The workload does not run with {setting} on both, so that default was not pinned.")
NO_TIME = Template("There was no time to measure both with {setting}.")


@dataclass(frozen=True)
class Pinned:
    defaults: Sequence[ChangedDefault]
    words: Sentence
    as_given: Change
    change: Change


class Pinning:
    """If the pin shows a regression, the command starts again on the pinned workload, as a run of its own.

    That run's report and bundle then show the regression, and reproduce it.
    """

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._hidden: Pinned | None = None

    def passes(self, workloads: Sequence[Workload]) -> Iterator[Sequence[Workload]]:
        """The workloads of each pass: those given, then any pinned one. Each pass gives its result to `checked`."""
        first_notes = len(self._notes.texts)
        yield workloads
        if self._hidden:
            del self._notes.texts[first_notes:]
            yield [self._hidden.change.good.workload]

    def checked(self, result: Result, searcher: Searcher, changes: Sequence[Change]) -> Result:
        """The result with both figures, if a default changed. `changes` have their findings."""
        if self._hidden:
            return _with_figure_as_given(result, self._hidden)
        measured = list(filter(None, (_pinned(searcher, change) for change in changes)))
        if not measured:
            return result
        pinned = max(measured, key=lambda each: (each.change.is_step, each.change.answer not in NOT_AS_SOUGHT))
        change, given = pinned.change, pinned.as_given
        figure = say("With {setting} on both, the ratio is {size}.", setting=pinned.words, size=size(change))
        if change.answer in NOT_AS_SOUGHT or any(each.is_step for each in changes):
            changed = say("A default changed in {bad}.", bad=named(given.bad))
            return replace(result, summary=joined([result.summary, changed, figure])) if change.ratio else result
        self._hidden = pinned if change.is_step else None
        summary = say(
            "A changed default {hides} a regression {between}. {figure} With each one's own defaults it is {size}.",
            hides=public("hides" if change.is_step else "may hide"),
            between=between(given.good, given.bad),
            figure=figure if change.ratio else NO_TIME(setting=pinned.words),
            size=size(given),
        )
        return _in_doubt(result, given, summary)


def _in_doubt(result: Result, change: Change, summary: Sentence) -> Result:
    """The result with the change's metric unchecked. A regression in another check stays one."""
    result = with_unchecked(result, change, say("a changed default may hide a regression"))
    if result.verdict == "regression":
        return replace(result, summary=joined([result.summary, summary]))
    return replace(result, verdict="inconclusive", summary=summary, steps=[])


def _pinned(searcher: Searcher, change: Change) -> Pinned | None:
    """The two measured again with the later defaults, whose gain the earlier candidate could have had too."""
    is_of_defaults = change.good.workload is change.bad.workload and change.goal.figure
    defaults = list(changed_defaults(change))
    if not (defaults and is_of_defaults and change.answer in NOT_AS_SOUGHT) or change.goal.find_fix:
        return None
    sampler, setting = searcher.sampler, together([each.new for each in defaults])
    sampler.progress.say(f"A default changed from {change.good} to {change.bad}. Measuring both with {setting.words}")
    good = setting.on(change.good)
    try:
        (pinned,) = searcher.compare(change.goal, [good, replace(setting.on(change.bad), workload=good.workload)])
    except (EndFails, CannotMeasure):
        sampler.notes.add(DOES_NOT_RUN(setting=setting.words))
        return None
    return Pinned(defaults, setting.words, change, pinned)


def _with_figure_as_given(result: Result, hidden: Pinned) -> Result:
    given = hidden.as_given
    summary = say(
        "{verdict} That is with {setting} on every candidate. A changed default hides it: "
        "with each one's own defaults, the ratio of {bad} to {good} is {size}.",
        verdict=result.summary,
        setting=hidden.words,
        bad=named(given.bad),
        good=named(given.good),
        size=size(given),
    )
    figures = {"ratio_as_given": given.ratio, "ratio_pinned": hidden.change.ratio}
    findings = [
        replace(each.finding, advice=NOTHING, share=None, figures=each.finding.figures | figures)
        for each in hidden.defaults
    ]
    return replace(result, summary=summary, findings=[*result.findings, *findings])
