"""A result as the store and a bundle hold it: its texts, and under `sentences` the kind and fields of each."""

from dataclasses import asdict
from typing import Any

import msgspec

from ort_common.sentences import Field, Privacy, Sentence, Statement
from ort_profiles.records import Result
from ort_profiles.text import map_strings

DEEPEST_NESTING = 50


class _StoredSentences(msgspec.Struct):
    sentences: dict[str, dict[str, Any]] | None = None
    """By their place in the result. None in a run that was stored before sentences had fields."""


class _StoredStatement(msgspec.Struct):
    kind: str
    fields: dict[str, dict[str, Any]]


def result_as_json(result: Result) -> dict[str, Any]:
    sentences = {}

    def take_source(place: str, text: str) -> str:
        if isinstance(text, Sentence):
            sentences[place] = _source_as_json(text.source)
        return str(text)

    return asdict(map_strings(take_source, result)) | {"sentences": sentences}


def result_from_json(stored: object) -> Result:
    """The result with its sentences. Raises `ValueError` or `msgspec.ValidationError` if `stored` is no result."""
    sentences = msgspec.convert(stored, _StoredSentences).sentences
    undeclared = Privacy.OLD_TEXT if sentences is None else Privacy.PRIVATE

    def as_sentence(_: type, text: object) -> Sentence:
        return Sentence(Field(undeclared, msgspec.convert(text, str)))

    def with_source(place: str, text: str) -> str:
        return Sentence(_source_from_json(sentences[place])) if sentences and place in sentences else text

    return map_strings(with_source, msgspec.convert(stored, Result, dec_hook=as_sentence))


def _source_as_json(source: Statement | Field) -> dict[str, Any]:
    """A field's defaults are left out."""
    if isinstance(source, Field):
        return {key: value for key, value in vars(source).items() if value != getattr(Field, key, None)}
    return {"kind": source.kind, "fields": {name: _source_as_json(inner) for name, inner in source.fields.items()}}


def _source_from_json(stored: dict[str, Any], depth: int = 0) -> Statement | Field:
    if "kind" not in stored:
        return msgspec.convert(stored, Field)
    if depth > DEEPEST_NESTING:
        raise ValueError("a sentence is nested too deeply")
    statement = msgspec.convert(stored, _StoredStatement)
    fields = {name: _source_from_json(inner, depth + 1) for name, inner in statement.fields.items()}
    return Statement(statement.kind, fields)
