"""How well one commit's change fits a clue, and the lines that show it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from ort_bisect.suspects.clue import NEARBY, Clue, Place
from ort_bisect.suspects.lines import Fate, Line
from ort_bisect.suspects.reach import is_for_other_hardware, provider
from ort_common.devices import CPU, Device

FATES = {Fate.SURVIVES: 1, Fate.REWRITTEN: 0.5, Fate.MOVED: 0.3, Fate.UNDONE: 0}
REMOVED = 0.8
"""Beside an added line. Where two commits rewrite a line in turn, the code that the end runs is the second one's."""
OTHER_HARDWARE = 0.3
SUBJECT_FACTOR, SUBJECT_ALONE = 1.5, 0.3
"""For each word of the clue in a commit's subject, and for a commit of which only the subject fits."""
MOST_SUBJECT_WORDS = 3
"""Each of the clue's words that a subject holds multiplies the score, up to this many."""
SHOWN_LINES, SHOWN_WIDTH = 4, 120


@dataclass(frozen=True)
class Fit:
    score: float = 0
    reason: str = ""
    lines: list[str] = field(default_factory=list)
    """As a diff shows them, after a line that says where they are."""
    of_best_line: float = 0
    """The score of the one line that fits best, where one that changes its order counts in full."""


@dataclass(frozen=True)
class _Hit:
    score: float
    line: Line
    place: Place


class Fitter:
    def __init__(self, clue: Clue, device: Device) -> None:
        self._clue, self._device = clue, device
        self.places_of = cache(self._places_of)

    def _places_of(self, path: str) -> list[tuple[Place, float]]:
        """Those that the file belongs to, each with the file's score."""
        # GPU kernels borrow only their checks and shapes from the CPU's.
        factor = NEARBY if self._device.is_gpu and provider(path) == CPU.folder else 1
        factor *= OTHER_HARDWARE if is_for_other_hardware(path, self._device) else 1
        return [(place, factor * score) for place in self._clue.places if (score := place.file_score(path))]

    def fit(self, subject: str, lines: Sequence[Line]) -> Fit:
        by_file = defaultdict(list)
        for hit in filter(None, map(self._hit, lines)):
            if not hit.place.needs_replacing or _replaces(hit.place, lines):
                by_file[hit.line.path].append(hit)
        factor = OTHER_HARDWARE if is_for_other_hardware(subject, self._device) else 1
        named = _matches(self._clue.subject, subject)
        if not by_file:
            # Lines are read only in the clue's files. If those changed and nothing counts, the subject misleads.
            is_hinted = named and not any(self.places_of(line.path) for line in lines)
            return Fit(factor * SUBJECT_ALONE, f"its subject suggests {self._clue.about}") if is_hinted else Fit()
        scores = {path: _file_score(hits) for path, hits in by_file.items()}
        hits = by_file[max(scores, key=scores.__getitem__)]
        # Of lines that fit alike, show the innermost of the largest hunk.
        sizes = Counter(id(hit.line.hunk) for hit in hits)
        best = max(hits, key=lambda hit: (hit.score, sizes[id(hit.line.hunk)], hit.line.depth))
        score = math.hypot(*scores.values()) if self._clue.adds_up else max(scores.values())
        score *= SUBJECT_FACTOR ** min(MOST_SUBJECT_WORDS, len(named | _matches(best.place.subject, subject)))
        verb = "changes" if best.line.text else "may change"
        reason = f"{verb} {best.place.about} ({best.line.file_name})"
        reordered = (hit.score / FATES[Fate.MOVED] for hit in hits if hit.line.is_reordered)
        return Fit(factor * score, reason, _shown(best.line, lines), factor * max([best.score, *reordered]))

    def _hit(self, line: Line) -> _Hit | None:
        """A line without text stands for a file that could not be read."""
        places = self.places_of(line.path) if FATES[line.fate] else ()
        hits = [_Hit(score * (place.line_factor(line) if line.text else 1), line, place) for place, score in places]
        best = max(hits, key=lambda hit: hit.score, default=None)
        if not (best and best.score):
            return None
        factor = FATES[line.fate] * (1 if line.is_added else REMOVED)
        condition = line.condition
        if condition and not re.search("!|ifndef", condition) and is_for_other_hardware(condition, self._device):
            factor *= OTHER_HARDWARE
        return _Hit(factor * best.score, line, best.place)


def _matches(pattern: str, subject: str) -> set[str]:
    return {found[0].lower() for found in re.finditer(pattern, subject, re.I)}


def _replaces(place: Place, lines: Sequence[Line]) -> bool:
    """Whether some of the place's lines go, and others come."""
    inside = [line for line in lines if place.file_score(line.path) and place.line_factor(line)]
    return len({line.is_added for line in inside if line.fate != Fate.MOVED}) == 2


def _file_score(hits: Sequence[_Hit]) -> float:
    """That of the best line, and up to half as much again for many like it."""
    best = max(hit.score for hit in hits)
    count = sum((hit.score / best) ** 2 for hit in hits)
    return best * min(1, 0.7 + 0.15 * math.log10(count))


def _shown(best: Line, lines: Sequence[Line]) -> list[str]:
    """The lines of its hunk that are nearest to the best one: some that went, then some that came."""
    if not best.text:
        return []
    shown: list[Line] = []
    for is_added in (False, True):
        side = [line for line in lines if line.hunk is best.hunk and line.is_added == is_added]
        count = SHOWN_LINES - len(shown) if is_added else SHOWN_LINES // 2
        start = max(0, min(side.index(best) - count // 2, len(side) - count)) if best in side else 0
        shown += side[start : start + count]
    texts = [f"{best.path}: {best.scope}" if best.scope else best.path]
    texts += [f"{'+' if line.is_added else '-'} {line.text}" for line in shown]
    return [text if len(text) <= SHOWN_WIDTH else f"{text[: SHOWN_WIDTH - 3]}..." for text in texts]
