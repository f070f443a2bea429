"""A result as the store and a bundle hold it: its texts, and under `sentences` the kind and fields of each."""

from dataclasses import asdict
from typing import Any

import msgspec

from ort_common.sentences import Field, Privacy, Sentence, Statement
from ort_profiles.records import Result
from ort_profiles.text import map_strings


class _StoredSentences(msgspec.Struct):
    sentences: dict[str, Statement | Field] | None = None
    """By their place in the result. None in a run that was stored before sentences had fields."""


def result_as_json(result: Result) -> dict[str, Any]:
    sources = {}

    def take_source(place: str, text: str) -> str:
        if isinstance(text, Sentence):
            sources[place] = text.source
        return str(text)

    return asdict(map_strings(take_source, result)) | {"sentences": msgspec.to_builtins(sources)}


def result_from_json(stored: object) -> Result:
    """The result with its sentences. Raises `msgspec.ValidationError` if `stored` is no result."""
    sources = msgspec.convert(stored, _StoredSentences).sentences
    undeclared = Privacy.OLD_TEXT if sources is None else Privacy.PRIVATE

    def as_sentence(_: type, text: object) -> Sentence:
        return Sentence(Field(undeclared, msgspec.convert(text, str)))

    def with_source(place: str, text: str) -> str:
        return Sentence(sources[place]) if sources and place in sources else text

    return map_strings(with_source, msgspec.convert(stored, Result, dec_hook=as_sentence))
