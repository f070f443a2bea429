"""Warnings that ONNX Runtime prints on a later candidate, and not on the first."""

import bisect
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from ort_bisect.measure.metric import Metric
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.search import Purpose
from ort_common.sentences import named, private, say
from ort_harness.errors import OutOfTime
from ort_harness.failure import Failure

MOST_NOTES = 3
QUOTED_CHARACTERS = 400


def note_new_warnings(sampler: Sampler, first: Trial, last: Trial, between: Sequence[Trial] = ()) -> None:
    """Quotes each. Of the trials `between`, those that have run narrow down where it began."""
    new = list(_new(sampler, first, last))
    line = [first, *(trial for trial in between if trial in sampler.warnings), last]
    for text in new[:MOST_NOTES]:
        silent = max(at for at, trial in enumerate(line) if not _prints(sampler, trial, text))
        note = say(
            'On {bad}, ONNX Runtime prints a warning that it does not on {good}: "{warning}"',
            bad=named(line[silent + 1].candidate),
            good=named(line[silent].candidate),
            warning=private(text if len(text) <= QUOTED_CHARACTERS else f"{text[:QUOTED_CHARACTERS]} …"),
        )
        sampler.notes.add(note)
    if len(new) > MOST_NOTES:
        sampler.notes.add(
            say("{count} more warnings are new on {bad}.", count=len(new) - MOST_NOTES, bad=named(last.candidate))
        )


def trace_new_warnings(sampler: Sampler, metric: Metric, line: Sequence[Trial]) -> None:
    """Runs the trials that it takes to find where each began, once each."""

    def prints(trial: Trial, text: str) -> bool:
        if trial not in sampler.warnings and not sampler.log.is_untestable(trial):
            sampler.prepare_all([trial])
            if sampler.log.is_usable(trial):
                sampler.block(metric, [trial], Purpose.SEARCH, line[0], line[-1], rounds=1)
        return _prints(sampler, trial, text)

    with suppress(OutOfTime):
        for text in list(_new(sampler, line[0], line[-1]))[:MOST_NOTES]:
            bisect.bisect_left(line, True, 1, len(line) - 1, key=lambda trial: prints(trial, text))


def _new(sampler: Sampler, first: Trial, last: Trial) -> Iterator[str]:
    """One of each kind: a warning may be repeated for every node."""
    kinds: list[Failure] = []
    for text in sampler.warnings.get(last, ()) if first in sampler.warnings else ():
        if not _prints(sampler, first, text) and not any(map(_kind(text).is_like, kinds)):
            kinds.append(_kind(text))
            yield text


def _prints(sampler: Sampler, trial: Trial, text: str) -> bool:
    return any(_kind(text).is_like(_kind(other)) for other in sampler.warnings.get(trial, ()))


@cache
def _kind(text: str) -> Failure:
    return Failure.saying("warning", re.sub(r"'[^']*'", "", text))
