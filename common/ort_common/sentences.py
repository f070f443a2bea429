"""Sentences that keep their kind and their fields, so that what is shared is a choice of fields.

    say("On {trial}, {count} calls raised: {error}.", trial=named(trial), count=3, error=private(error))

A sentence's kind is its template, as in gettext. It is stored with the fields, so a stored sentence outlives the code
that said it. Numbers are public, and a string that was not declared is private.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from numbers import Real
from typing import Self

HIDDEN = "(hidden)"
LONGEST_LISTED_NAME = 120

_PLACEHOLDER = re.compile(r"\{(\w+)(?::([^{}]*))?\}")
_STORED_PLACEHOLDER = re.compile(r"\{(\w+)\}(\.?)")


class Privacy(StrEnum):
    """What becomes of a field in a report or bundle. The function that declares each one says more."""

    PUBLIC = "public"
    NAME = "name"
    NODE = "node"
    QUOTED = "quoted"
    OPTION_VALUE = "option-value"
    PRIVATE = "private"
    OLD_TEXT = "old-text"
    """A whole sentence of a run that was stored before sentences had fields."""


@dataclass(frozen=True)
class Field:
    privacy: Privacy
    text: str
    option: str = ""
    """The option that this is the value of."""
    instead: str = HIDDEN
    """What is shared in place of a private text."""
    is_shortened: bool = False
    """Whether only the start of a very long text is shown."""


@dataclass(frozen=True)
class Statement:
    kind: str
    """The template. Its placeholders are plain names, which are looked up and never evaluated."""
    fields: "dict[str, Statement | Field]"

    def __post_init__(self) -> None:
        # A forged bundle that repeated a placeholder at every level would grow without bound.
        if sorted(name for name, _ in _STORED_PLACEHOLDER.findall(self.kind)) != sorted(self.fields):
            raise ValueError("a sentence must use each of its fields once")


class Sentence(str):
    """A sentence or a part of one. It is its own wording for display, and `source` is what that was made from.

    String operations, such as `+` and f-strings, give a plain `str`. Nest with `say`, and join with `joined`.
    """

    source: Statement | Field

    def __new__(cls, source: Statement | Field) -> Self:
        sentence = super().__new__(cls, _worded(source))
        sentence.source = source
        return sentence

    def __reduce__(self) -> tuple[type[Self], tuple[Statement | Field]]:
        return type(self), (self.source,)

    @property
    def privacy(self) -> Privacy | None:
        """That of the one field that it consists of. None if it has a template."""
        return self.source.privacy if isinstance(self.source, Field) else None

    def with_fields(self, change: Callable[[Field], Field]) -> "Sentence":
        """The same sentence, worded anew from its changed fields."""
        return Sentence(_with_fields(self.source, change))

    def with_texts(self, change: Callable[[str], str]) -> "Sentence":
        return self.with_fields(lambda field: replace(field, text=change(field.text)))


@dataclass(frozen=True)
class Template:
    """A kind of sentence to keep in a constant or a table. Calling it ignores the fields that it does not use."""

    text: str
    """Always a literal, as a test checks: it is shared as it stands."""

    def __call__(self, **values: Sentence | float) -> Sentence:
        fields: dict[str, Statement | Field] = {}

        def declare(placeholder: re.Match[str]) -> str:
            name, number_format = placeholder.groups("")
            value = values[name]
            while name in fields:
                name += "_"
            fields[name] = _source(value, number_format)
            return f"{{{name}}}"

        return Sentence(Statement(_PLACEHOLDER.sub(declare, self.text), fields))


def say(template: str, /, **fields: Sentence | float) -> Sentence:
    """`template` is always a literal. A number may have a format, as in `{share:.0%}`."""
    return Template(template)(**fields)


def public(value: object) -> Sentence:
    """What says nothing of the user: our own words, a figure, a version or a commit's id."""
    return Sentence(Field(Privacy.PUBLIC, str(value)))


def named(name: object) -> Sentence:
    """The name of a candidate, workload, stage, operator, kernel or option. A path or secret in it gets an alias."""
    return Sentence(Field(Privacy.NAME, str(name)))


def node_name(name: str) -> Sentence:
    """The name of a node or tensor. It is like `named`, and `--hide-names` replaces it with a number."""
    return Sentence(Field(Privacy.NODE, str(name)))


def quoted(text: str) -> Sentence:
    """Free text that is meant to be shared, such as a commit's subject. Paths and secrets are taken out of it."""
    return Sentence(Field(Privacy.QUOTED, str(text)))


def option_value(option: str, value: object) -> Sentence:
    """The value of an option, or of the variable `env.NAME`. It is shared only if that is known to be harmless."""
    return Sentence(Field(Privacy.OPTION_VALUE, str(value), option=str(option)))


def private(value: object, instead: str = HIDDEN) -> Sentence:
    """What is never shared: an error, a path, a command, or what a program printed."""
    return Sentence(Field(Privacy.PRIVATE, str(value), instead=instead))


def reason(error: BaseException) -> Sentence:
    """An error's message. It is private, unless the error was raised with a sentence."""
    message = error.args[0] if len(error.args) == 1 else None
    return message if isinstance(message, Sentence) else private(error)


def joined(parts: Iterable[Sentence], separator: str = " ") -> Sentence:
    """The parts that are not empty, with a literal `separator` between them."""
    fields = {str(number): _source(part) for number, part in enumerate(filter(None, parts))}
    return Sentence(Statement(separator.join(f"{{{name}}}" for name in fields), fields))


def listed(names: Iterable[Sentence], most: int | None = None) -> Sentence:
    """Such as `a, b and 3 more`. Very long names are cut short."""
    names = [name.with_fields(lambda field: replace(field, is_shortened=True)) for name in names]
    shown = joined(names[:most], ", ")
    if most is None or len(names) <= most:
        return shown
    return say("{shown} and {count} more", shown=shown, count=len(names) - most)


def _source(value: object, number_format: str = "") -> Statement | Field:
    if isinstance(value, Sentence):
        return value.source
    if isinstance(value, Real):
        return Field(Privacy.PUBLIC, format(value, number_format))
    return Field(Privacy.PRIVATE, str(value))


def _worded(source: Statement | Field) -> str:
    if isinstance(source, Field):
        is_too_long = source.is_shortened and len(source.text) > LONGEST_LISTED_NAME
        return f"{source.text[:LONGEST_LISTED_NAME]}…" if is_too_long else source.text

    def fill(placeholder: re.Match[str]) -> str:
        text, full_stop = _worded(source.fields[placeholder[1]]), placeholder[2]
        # A quoted error may bring a full stop of its own.
        return text if text.endswith(".") else text + full_stop

    return _STORED_PLACEHOLDER.sub(fill, source.kind)


def _with_fields(source: Statement | Field, change: Callable[[Field], Field]) -> Statement | Field:
    if isinstance(source, Field):
        return change(source)
    return Statement(source.kind, {name: _with_fields(inner, change) for name, inner in source.fields.items()})


NOTHING = say("")
