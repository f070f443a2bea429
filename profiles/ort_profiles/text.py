"""Names come from models, commits and other people's bundles, and must stay text wherever they are shown."""

from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any, TypeVar

Value = TypeVar("Value")


def printable(text: str) -> str:
    """Control characters, escape codes and line breaks written out as `\\x1b` and the like."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def map_texts(change: Callable[[str], str], value: Value) -> Value:
    """A copy of a record, with `change` applied to each text in it at any depth, a dictionary's keys too."""

    def changed(each: Any) -> Any:
        if is_dataclass(type(each)):
            return type(each)(**{name: changed(inner) for name, inner in vars(each).items()})
        if isinstance(each, dict):
            return {changed(key): changed(inner) for key, inner in each.items()}
        if isinstance(each, list | tuple):
            return getattr(each, "_make", type(each))(map(changed, each))
        return change(each) if type(each) is str else each

    copy: Value = changed(value)
    return copy
