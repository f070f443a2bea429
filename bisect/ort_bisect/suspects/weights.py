"""A commit's weight is a mixture: an even share if it can change the wheel, plus a share of each clue that fits it.

The clues get a fixed part of the whole. That bounds what they can cost when they mislead: about
-log2(1 - EVIDENCE_SHARE) builds. A setting that was measured to help takes its part first, and the findings take
theirs of what is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from ort_bisect.suspects.clue import SHARED
from ort_bisect.suspects.clues import clues_of_settings, clues_of_symptoms
from ort_bisect.suspects.evidence import Evidence
from ort_bisect.suspects.fits import REMOVED, Fit, Fitter
from ort_bisect.suspects.lines import C_FAMILY, Line, changed_lines
from ort_bisect.suspects.reach import is_readable, reaches_wheel
from ort_bisect.suspects.source import Source
from ort_builds.errors import Unavailable
from ort_builds.history import Commit, Repository
from ort_builds.history.contents import Contents
from ort_common.devices import Device

EVIDENCE_SHARE = 0.75
SHARPNESS = 3
"""A commit that fits a clue twice as well as another gets 2 to this power times its share."""
OUT_OF_REACH = 0.01
"""The weight of a commit that seems unable to change the wheel, beside one that can."""
GOOD_FIT = 0.7
"""A clue that fits no commit this well gives part of its share back."""


class Path(Protocol):
    @property
    def repository(self) -> Repository: ...
    @property
    def commits(self) -> list[Commit]: ...
    @property
    def changes(self) -> list[Commit]: ...
    @property
    def changed_paths(self) -> list[list[str]]: ...


@dataclass(frozen=True)
class Suspect:
    commit: Commit
    weight: float
    fit: Fit
    """To the clue that gives it the most weight. Without one, its score is 0 and it has only a reason."""


@dataclass(frozen=True)
class Ranking:
    suspects: list[Suspect]
    """In the order of the path."""
    reaches_code: bool | None
    """Whether a surviving change lies in the code that the evidence points at. None if that cannot be told."""
    problem: str = ""
    """Why the diffs could not be read, so that only paths and subjects count."""


def rank(path: Path, device: Device, evidence: Evidence) -> Ranking:
    """Weighs each commit by its own change. Where the path runs backwards, that is the change being undone."""
    reaching = [[file for file in files if reaches_wheel(file, device)] for files in path.changed_paths]
    contents = Contents(path.repository, path.commits, lambda file: reaches_wheel(file, device) and is_readable(file))
    try:
        return _rank(path.changes, reaching, device, evidence, contents)
    except Unavailable as error:
        return replace(_rank(path.changes, reaching, device, evidence, None), reaches_code=None, problem=str(error))


def _rank(
    commits: Sequence[Commit], reaching: list[list[str]], device: Device, evidence: Evidence, contents: Contents | None
) -> Ranking:
    groups = _fitters(evidence, device, contents)
    fitters = [fitter for group in groups for fitter, _ in group]
    files = {file for each in reaching for file in each if any(fitter.places_of(file) for fitter in fitters)}
    if contents:
        lines = changed_lines(contents.hunks(list(filter(is_readable, files))))
    else:
        lines = [[Line(file, "", "", is_added=True) for file in each if file in files] for each in reaching]

    reasons = {True: "can change the wheel", False: f"seems to change nothing in a {device} wheel"}
    best_fits = [Fit(reason=reasons[bool(each)]) for each in reaching]
    pointed, strongest, closest = [0.0] * len(commits), [0.0] * len(commits), 0.0
    for group in groups:
        share = EVIDENCE_SHARE * (1 - sum(pointed)) / max(1, sum(importance for _, importance in group))
        for fitter, importance in group:
            fits = {at: fitter.fit(commit.subject, lines[at]) for at, commit in enumerate(commits) if reaching[at]}
            fits = {at: fit for at, fit in fits.items() if fit.score}
            for at, part in zip(fits, _parts([fit.score for fit in fits.values()]), strict=True):
                weight = share * importance * part
                pointed[at] += weight
                closest = max(closest, fits[at].of_best_line)
                if weight > strongest[at]:
                    strongest[at], best_fits[at] = weight, fits[at]

    even = [1 if each else OUT_OF_REACH for each in reaching]
    per_even = (1 - sum(pointed)) / (sum(even) or 1)
    weights = [share * per_even + extra for share, extra in zip(even, pointed, strict=True)]
    return Ranking(list(map(Suspect, commits, weights, best_fits)), closest >= SHARED * REMOVED if fitters else None)


def _fitters(evidence: Evidence, device: Device, contents: Contents | None) -> list[list[tuple[Fitter, float]]]:
    """Those of the settings, then those of the symptoms, each with its importance."""

    def with_source(source: Source) -> list[list[tuple[Fitter, float]]]:
        groups = clues_of_settings(evidence, source), clues_of_symptoms(evidence, source)
        return [[(Fitter(clue, device), importance) for clue, importance in group] for group in groups]

    by_names = with_source(Source({}))
    if not (contents and any(by_names)):
        return by_names
    return with_source(Source({file: text for file, text in contents.at_ends().items() if file.endswith(C_FAMILY)}))


def _parts(scores: Sequence[float]) -> list[float]:
    """How a clue's share is divided among the commits that fit it."""
    total = sum(score**SHARPNESS for score in scores)
    kept = min(1, max(scores, default=0) / GOOD_FIT)
    return [kept * score**SHARPNESS / total for score in scores]
