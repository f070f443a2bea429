"""A clue is the code that one piece of evidence points at. Scores are around 1 for the very code, and 0 for none."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ort_bisect.suspects.lines import Line

OWN, SHARED, NEARBY = 1.0, 0.5, 0.25
NO_SUBJECT = "(?!)"
_EVERYDAY_WORDS = {"Add", "And", "Or", "Not", "If", "Where", "Log", "Max", "Min", "Size", "Shape", "Constant", "Less"}


@dataclass(frozen=True)
class Place:
    about: str
    """It follows "changes" in a reason, and must be true of every line that scores."""
    file_score: Callable[[str], float]
    line_factor: Callable[[Line], float] = lambda _: 1
    subject: str = NO_SUBJECT
    """A regular expression for the subjects of commits that are likelier than others to change it for real."""
    needs_replacing: bool = False
    """Whether only a commit counts that puts one of its lines in place of another."""

    def scaled(self, factor: float) -> "Place":
        return replace(self, file_score=lambda path: factor * self.file_score(path))


@dataclass(frozen=True)
class Clue:
    about: str
    places: Sequence[Place]
    subject: str
    """A regular expression for commit subjects."""
    adds_up: bool = False
    """Whether a commit that changes many of the files is more suspect than one that changes one."""


def any_word(words: Sequence[str]) -> str:
    """A regular expression for those of the names that a subject would not hold by chance."""
    telling = [re.escape(word) for word in words if word and word not in _EVERYDAY_WORDS]
    return "|".join(rf"\b{word}\b" for word in telling) or NO_SUBJECT
