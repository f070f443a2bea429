"""What two profiles say of making a session and of its first run, as sentences for another finding."""

from collections import Counter

import numpy as np

from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.side import Side
from ort_profiles.slices import INITIALISING_EVENT, READING_EVENTS, Kind
from ort_profiles.units import duration

MOST_OF = 0.5


def loading(comparison: Comparison) -> str:
    reading, initialising = (
        [sum(float(each["dur"][0]) for each in side.session_events(*names).values()) for side in _sides(comparison)]
        for names in (READING_EVENTS, [INITIALISING_EVENT])
    )
    # One process a side may contradict the samples.
    if not all(initialising) or reading[1] + initialising[1] <= reading[0] + initialising[0]:
        return ""
    return (
        f"In the profiles, reading the model went {_from_to(comparison, *reading)}, "
        f"and optimising and initialising it {_from_to(comparison, *initialising)}."
    )


def first_run(comparison: Comparison) -> str:
    (good_run, good), (bad_run, bad) = map(_first_run, _sides(comparison))
    for op_type, cost in (bad - good).most_common(1):
        if cost >= MOST_OF * (bad_run - good_run) > 0:
            times = _from_to(comparison, good[op_type], bad[op_type])
            return f"Most of that is {op_type}, whose first calls went {times}."
    return ""


def _first_run(side: Side) -> tuple[int, Counter[str | None]]:
    """Its time in all stages together, and that of its operators."""
    profile = side.profile
    first = profile.timings[profile.timings["item"] == 0]
    groups = profile.grouped(first, lambda label: (label.kind, label.op_type))
    times = {key: int(np.sum(timings["dur"])) for key, timings in groups}
    operators = Counter({op_type: time for (kind, op_type), time in times.items() if kind == Kind.NODE})
    return times.get((Kind.RUN, None), 0), operators


def _sides(comparison: Comparison) -> tuple[Side, Side]:
    return comparison.good, comparison.bad


def _from_to(comparison: Comparison, good: float, bad: float) -> str:
    return "from {} to {}".format(*map(duration, comparison.in_order(good, bad)))
