"""Takes out of a note or a finding's advice what only the person who ran the search can act on."""

import re

from ort_common.sentences import Field, Sentence, Statement, public

_OUR_COMMAND_OR_OPTION = re.compile(r"`ort-bisect |(?<![\w-])--[a-z]")
_OPTION_IN_BRACKETS = re.compile(r" \(--[a-z][^()]*\)")
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) |(?<=\}) (?=[A-Z`])")


def without_next_steps(text: str) -> Sentence:
    """Drops each sentence that names a command or an option of ours. It may leave nothing.

    Only our own wording is searched, so a commit's subject that names an option stays.
    """
    if isinstance(text, Sentence) and isinstance(text.source, Statement):
        return public(Sentence(_of_statement(text.source)).strip())
    # Older runs stored whole texts.
    return public(_of_wording(text))


def _of_statement(source: Statement | Field) -> Statement | Field:
    if isinstance(source, Field):
        return source
    kind = _of_wording(source.kind)
    return Statement(kind, {name: _of_statement(each) for name, each in source.fields.items() if f"{{{name}}}" in kind})


def _of_wording(wording: str) -> str:
    sentences = _BETWEEN_SENTENCES.split(_OPTION_IN_BRACKETS.sub("", wording))
    return " ".join(each for each in sentences if not _OUR_COMMAND_OR_OPTION.search(each))
