"""Where the change in a program's whole run time lies: in its sessions' calls, in making them, or outside them."""

import math
from collections.abc import Callable

from ort_common.sentences import NOTHING, public, say
from ort_profiles.findings.kinds import as_gain, slower_load, slower_overall
from ort_profiles.records import Finding
from ort_profiles.units import duration

LEAST_PART = 1 / 3
_OUTSIDE = say("The time outside the sessions (importing ONNX Runtime, closing sessions, and the program's own work)")
_FOLLOW_LOAD = say("To see what in loading changed, use --metric load.")
_PARTS = {
    "load": (slower_load.KIND, "session", say("Making its sessions"), _FOLLOW_LOAD),
    "outside": (slower_overall.KIND, "program", _OUTSIDE, NOTHING),
}

LevelsOf = Callable[[str], tuple[float, float]]
"""A figure's typical value on the earlier side and on the later."""


def share_of_run_time(levels: LevelsOf, figure: str) -> float:
    (good, bad), (whole_good, whole_bad) = levels(figure), levels("time")
    return (bad - good) / (whole_bad - whole_good) if whole_bad != whole_good else 0


def sessions_explain_requests(levels: LevelsOf, rise: float, min_effect: float) -> bool:
    """Whether a service's calls changed as its requests did. `rise` is the logarithm of the requests' ratio.

    Calls are only a part of a request, so they change by more, unless a queue multiplies the change.
    """
    good, bad = levels("per_call")
    if not (good and bad and rise):
        return False
    return math.log(bad / good) / rise >= min(LEAST_PART, min_effect / abs(rise))


def outside_the_sessions(levels: LevelsOf, *, is_gain: bool) -> Finding:
    """For a service whose requests changed, and whose calls did not."""
    good, bad = (public(duration(each)) for each in levels("per_call"))
    text = say(
        "The change lies outside the sessions' calls, which went from {good} to {bad}. The server may make a session "
        "for each request, or ONNX Runtime's threads may take the cores from its own work.",
        good=good,
        bad=bad,
    )
    finding = Finding(slower_overall.KIND.name, public("server"), text, NOTHING, None, {"part": public("outside")})
    return as_gain(finding) if is_gain else finding


def run_time_findings(levels: LevelsOf) -> list[Finding]:
    """For the parts other than the calls, which the profiles explain. Largest first."""
    findings = []
    for figure, (kind, subject, what, advice) in _PARTS.items():
        if (share := min(1, share_of_run_time(levels, figure))) >= LEAST_PART:
            good, bad = levels(figure)
            text = say(
                "{what} went from {good} to {bad}, {share:.0%} of the change.",
                what=what,
                good=public(duration(good)),
                bad=public(duration(bad)),
                share=share,
            )
            figures = {"part": public(figure), "good_ns": round(min(good, bad)), "bad_ns": round(max(good, bad))}
            finding = Finding(kind.name, public(subject), text, advice, round(share, 3), figures)
            findings.append(as_gain(finding) if bad < good else finding)
    return sorted(findings, key=lambda finding: -(finding.share or 0))
