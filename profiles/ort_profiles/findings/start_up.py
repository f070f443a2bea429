"""What two profiles say of making a session and of its first run, as sentences for another finding."""

from collections import Counter

import numpy as np

from ort_common.sentences import NOTHING, Sentence, named, say
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.side import Side
from ort_profiles.slices import INITIALISING_EVENT, READING_EVENTS, Kind

MOST_OF = 0.5
STEP_AT_A_NEW_LENGTH = 2
"""In a profile of a decoder's steps. Before it come the prompt and the first step, which have costs of their own."""


def loading(comparison: Comparison) -> Sentence:
    reading, initialising = (
        [sum(float(each["dur"][0]) for each in side.session_events(*names).values()) for side in _sides(comparison)]
        for names in (READING_EVENTS, [INITIALISING_EVENT])
    )
    # One process a side may contradict the samples.
    if not all(initialising) or reading[1] + initialising[1] <= reading[0] + initialising[0]:
        return NOTHING
    return say(
        "In the profiles, reading the model went {reading}, and optimising and initialising it {initialising}.",
        reading=comparison.from_to(*reading),
        initialising=comparison.from_to(*initialising),
    )


def first_run(comparison: Comparison, item: int = 0) -> Sentence:
    (good_run, good), (bad_run, bad) = (_times_of(side, item) for side in _sides(comparison))
    for op_type, cost in (bad - good).most_common(1):
        if cost >= MOST_OF * (bad_run - good_run) > 0:
            times = comparison.from_to(good[op_type], bad[op_type])
            return say(
                "Most of that is {op_type}, whose first calls went {times}.", op_type=named(op_type), times=times
            )
    return NOTHING


def first_step_at_a_length(comparison: Comparison) -> Sentence:
    return first_run(comparison, STEP_AT_A_NEW_LENGTH)


def _times_of(side: Side, item: int) -> tuple[int, Counter[str | None]]:
    """An item's time in all stages together, and its time by operator."""
    profile = side.profile
    own = profile.timings[profile.timings["item"] == item]
    groups = profile.grouped(own, lambda label: (label.kind, label.op_type))
    times = {key: int(np.sum(timings["dur"])) for key, timings in groups}
    operators = Counter({op_type: time for (kind, op_type), time in times.items() if kind == Kind.NODE})
    return times.get((Kind.RUN, None), 0), operators


def _sides(comparison: Comparison) -> tuple[Side, Side]:
    return comparison.good, comparison.bad
