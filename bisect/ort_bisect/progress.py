"""Tells the user what is going on: a live line on a terminal, and plain lines in a log."""

from typing import Self

from rich.console import Console
from rich.status import Status
from rich.text import Text

from ort_builds.credentials import without_credentials
from ort_common.sentences import Sentence
from ort_profiles.text import printable


class Progress:
    """Says nothing. Subclass it to follow a search from a program."""

    def say(self, text: str) -> None:
        """Something worth keeping on the screen."""

    def doing(self, text: str) -> None:
        """What is running now."""

    def outlook(self, text: str) -> None:
        """How many candidates and how much time are left."""


class Doing(Progress):
    """Passes on only what is running now."""

    def __init__(self, outer: Progress) -> None:
        self._outer = outer

    def doing(self, text: str) -> None:
        self._outer.doing(text)


class ConsoleProgress(Progress):
    def __init__(self) -> None:
        self._console = Console(stderr=True, soft_wrap=True)
        self._status = Status("", console=self._console, refresh_per_second=4)
        self._outlook = ""
        self._logged: set[str] = set()

    def __enter__(self) -> Self:
        self._status.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._status.stop()

    def say(self, text: str) -> None:
        self._console.print(Text(printable(without_credentials(text))))

    def doing(self, text: str) -> None:
        text = printable(without_credentials(text))
        self._status.update(Text.assemble(text, "  ", (printable(self._outlook), "dim")))

    def outlook(self, text: str) -> None:
        stage = text.partition(";")[0]
        if not self._console.is_terminal and stage not in self._logged:
            self._logged.add(stage)
            self.say(text)
        self._outlook = text


class Notes:
    """The limits of an answer, and how to go on from it. They are printed with the verdict."""

    def __init__(self) -> None:
        self.texts: list[Sentence] = []

    def add(self, note: Sentence) -> None:
        """A note is said once, however often it is added."""
        note = note.with_texts(without_credentials)
        if note not in self.texts:
            self.texts.append(note)


def rough_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
