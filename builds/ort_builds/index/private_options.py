"""Keeps build commands and the values of flags, which may hold tokens, out of the files that `build` hands on."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from ort_builds.credentials import without_credentials
from ort_builds.index.build_record import BuildRecord
from ort_common.sentences import HIDDEN

_COMMAND, _INSIDE, _FLAG = "--build-command", "--build-in", "--build-flag="
_SWITCH = re.compile(r"--[a-z][a-z0-9_-]*|(--cmake_extra_defines[= ])?\w+=(ON|OFF)")
_POSSIBLE_TOKEN = re.compile(r"[\w%+-]{8,}")


def shareable(record: BuildRecord) -> BuildRecord:
    """The record without commands, variables, and flags other than switches. Its `kind` still depends on them."""

    def shown(before: str, word: str) -> str:
        if before in (_COMMAND, _INSIDE):
            return HIDDEN
        is_private_flag = word.startswith(_FLAG) and not _SWITCH.fullmatch(word.removeprefix(_FLAG))
        return _FLAG + HIDDEN if is_private_flag else word

    # Of the toolchain, only variables such as CFLAGS are named in capitals.
    toolchain = {name: HIDDEN if name.isupper() else value for name, value in record.toolchain.items()}
    return replace(record, toolchain=toolchain, options=list(map(shown, ["", *record.options], record.options)))


def with_given_values(options: list[str], command: str | None, inside: str | None, flags: Sequence[str]) -> list[str]:
    """A record's options, with the values that the user gave in place of the hidden ones."""
    given = {_COMMAND: command, _INSIDE: inside}
    options = [
        (given.get(before) or word) if word == HIDDEN else word
        for before, word in zip(["", *options], options, strict=False)
    ]
    if flags and _FLAG + HIDDEN in options:
        return [*(word for word in options if not word.startswith(_FLAG)), *(_FLAG + flag for flag in flags)]
    return options


def without_words_of(private: Collection[str], error: str) -> str:
    """A build's error without the credentials of URLs, and without any long word of the `private` texts."""
    error = without_credentials(error)
    for word in sorted({word for text in private for word in _POSSIBLE_TOKEN.findall(text)}, key=len, reverse=True):
        error = error.replace(word, HIDDEN)
    return error
