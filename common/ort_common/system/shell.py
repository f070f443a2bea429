"""Commands as the user's shell writes them. On Windows, that is what PowerShell and cmd.exe have in common."""

import os
import re
import shlex
from collections.abc import Iterable

from ort_common.system import IS_WINDOWS

_PLAIN_ON_WINDOWS = re.compile(r"(?!-[^-].*[.:])[\w+=:./\\-]+")
"""PowerShell splits a word such as -Dname=1.5 at its dot."""


def quoted(word: str) -> str:
    if not IS_WINDOWS:
        return shlex.quote(word)
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if re.search(r"""["$`%\n]|\\$""", word):
        # No quoting of these serves both shells. In cmd.exe this form fails, where the other would run something else.
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
    return f'"{word}"'


def command_line(words: Iterable[str]) -> str:
    """A line to paste."""
    return " ".join(map(quoted, words))


def split_words(line: str) -> list[str]:
    """The words of a command. On Windows, a backslash is part of a path. Raises `ValueError` for an open quote."""
    words = shlex.shlex(line, posix=True)
    # A command that was copied from a web page may have no-break spaces.
    words.whitespace += "\u00a0\u202f"
    words.whitespace_split, words.commenters = True, ""
    if IS_WINDOWS:
        words.escape = ""
    return list(words)


def through_shell(script: str) -> list[str]:
    """The words that have the system's shell run a script. `children.child` hands it to cmd.exe unchanged."""
    return [os.environ.get("COMSPEC", "cmd.exe"), "/d", "/s", "/c", script] if IS_WINDOWS else ["sh", "-c", script]
