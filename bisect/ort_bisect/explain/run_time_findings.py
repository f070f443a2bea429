"""Where the change in a program's whole run time lies: in its sessions' calls, in making them, or outside them."""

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
