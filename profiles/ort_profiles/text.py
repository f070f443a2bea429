"""The texts of a record. They come from models, commits and other people's bundles, and must stay mere text."""

from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any, TypeVar

from ort_common.sentences import Sentence

AnyRecord = TypeVar("AnyRecord")


def printable(text: str) -> str:
    """Control characters, escape codes and line breaks written out as `\\x1b` and the like."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def map_texts(change: Callable[[str], str], record: AnyRecord) -> AnyRecord:
    """A copy of a record, with `change` applied to each text in it: keys and the fields of sentences too."""

    def changed(_: str, text: str) -> str:
        if isinstance(text, Sentence):
            return text.with_texts(change)
        return change(text) if type(text) is str else text

    return map_strings(changed, record, change_key=change)


def map_strings(
    change: Callable[[str, str], str], record: AnyRecord, change_key: Callable[[str], str] = str
) -> AnyRecord:
    """A copy of a record with `change(place, string)` for each string. A place is such as `/findings/0/text`."""

    def changed(place: str, value: Any) -> Any:
        if isinstance(value, str):
            return change(place, value)
        if is_dataclass(type(value)):
            return type(value)(**{name: changed(f"{place}/{name}", inner) for name, inner in vars(value).items()})
        if isinstance(value, dict):
            return {
                change_key(key) if isinstance(key, str) else key: changed(f"{place}/{key}", inner)
                for key, inner in value.items()
            }
        if isinstance(value, list | tuple):
            make = getattr(value, "_make", type(value))
            return make(changed(f"{place}/{index}", inner) for index, inner in enumerate(value))
        return value

    copy: AnyRecord = changed("", record)
    return copy
