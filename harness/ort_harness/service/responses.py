"""Takes a service's responses apart into fields: those of JSON, the words and numbers of text, or mere bytes."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ort_harness.outputs.calls import Array, ResponseField
from ort_harness.outputs.responses import field_changes
from ort_harness.program import printed

WHOLE = "the body"
DIGEST = np.dtype("S32")
MOST_ROUNDED_DECIMALS = 8
_BASE64 = re.compile(r"(?:data:[^,]*,)?[A-Za-z0-9+/_-]{64,}={0,2}")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")
_MOMENT = re.compile(r"\d+(?:[-:]\d+){2}|\d\d?\.\d\d?\.\d{4}")
_STOPWATCH = re.compile(r"(?<![a-z])(?:elapsed|took|time|timings?|latency|duration|fps|ms|seconds)(?![a-z])")
_EVENT_DETAIL = re.compile(r"(?:event|id|retry|):|data: ?\[DONE\]")


def response_fields(bodies: Sequence[bytes], pass_length: int) -> dict[str, ResponseField]:
    """`bodies` are the responses in the order of their requests, which repeat after `pass_length`."""
    values_of = cache(_values_by_field)
    parsed = [values_of(body) for body in bodies]
    first, *later = (_as_fields(parsed[at : at + pass_length]) for at in range(0, len(parsed), pass_length))
    whole_passes = later[: len(parsed) // pass_length - 1]
    varying = {change.name for fields in whole_passes for change in field_changes(first, fields)}
    varying |= {name for name, values in parsed[0].items() if _is_a_timing(name, values)}
    return first | {name: replace(first.get(name, ResponseField([])), varies=True) for name in varying}


def _is_a_timing(name: str, values: Array) -> bool:
    """A rounded one, as `took_ms` often is, may be the same in every response, and another on a slower release."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return values.dtype.kind in "if" and "[" not in name and bool(_STOPWATCH.search(words))


def _as_fields(responses: Sequence[dict[str, Array]]) -> dict[str, ResponseField]:
    fields = {}
    for name in dict.fromkeys(name for response in responses for name in response):
        arrays = [response[name] for response in responses if name in response]
        items = [response.get(name) for response in responses]
        fields[name] = ResponseField(items, _precision(arrays), is_opaque=any(each.dtype == DIGEST for each in arrays))
    return fields


def _precision(arrays: Sequence[Array]) -> float:
    """What tipping the last decimal can do, if the server rounds the field's numbers."""
    fractions = np.concatenate([np.empty(0), *(each for each in arrays if each.dtype.kind == "f")])
    for decimals in range(MOST_ROUNDED_DECIMALS + 1):
        if np.array_equal(np.round(fractions, decimals), fractions, equal_nan=True):
            return 1.5 * 10.0**-decimals if decimals >= printed.FEWEST_ROUNDED_DECIMALS else 0
    return 0


def _values_by_field(body: bytes) -> dict[str, Array]:
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        return {WHOLE: _digest(body)}
    if _CONTROL.search(text):
        return {WHOLE: _digest(body)}
    leaves: dict[str, list[Any]] = defaultdict(list)
    try:
        _gather(_documents(text), "", leaves)
    except (ValueError, RecursionError):
        return _as_arrays(WHOLE, [text.strip()])
    return {name: array for path, values in leaves.items() for name, array in _as_arrays(path or WHOLE, values).items()}


def _documents(text: str) -> Any:
    """One of JSON, or a stream of them in lines or as server-sent events."""
    try:
        return json.loads(text)
    except ValueError:
        lines = (line for line in text.splitlines() if line.strip() and not _EVENT_DETAIL.match(line))
        if documents := [json.loads(line.removeprefix("data:")) for line in lines]:
            return documents
        raise


def _gather(value: Any, path: str, leaves: dict[str, list[Any]]) -> None:
    """The entries of a list share their field, as in `boxes[].score`."""
    if value and isinstance(value, dict):
        for key in sorted(value):
            _gather(value[key], f"{path}.{key}" if path else key, leaves)
    elif value and isinstance(value, list):
        if all(map(_is_number, value)):
            leaves[f"{path}[]"] += value
            return
        # A pair of a label and its score has two fields.
        is_record = any(map(_is_number, value)) and any(isinstance(entry, str | list) for entry in value)
        for at, entry in enumerate(value):
            _gather(entry, f"{path}[{at if is_record else ''}]", leaves)
    else:
        leaves[path].append(value)


def _is_number(value: object) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**63)


def _as_arrays(name: str, values: Sequence[Any]) -> dict[str, Array]:
    numbers = [np.nan if value is None else value for value in values]
    if all(map(_is_number, numbers)):
        return {name: np.array(numbers)}
    texts = [value if isinstance(value, str) else json.dumps(value) for value in values]
    if any(map(_BASE64.fullmatch, texts)):
        return {name: _digest(json.dumps(texts).encode())}
    return _parts_of_texts(name, texts)


def _parts_of_texts(name: str, texts: Sequence[str]) -> dict[str, Array]:
    """Fractions stand apart, since they round. So do dates, which may be results or mere timestamps."""
    parts = [printed.words_and_fractions(printed.without_incidental(text)) for text in texts]
    arrays = {name: np.array([words for words, _ in parts])}
    if fractions := [float(number) for _, numbers in parts for number in numbers]:
        arrays[f"{name}'s numbers"] = np.array(fractions)
    if moments := [moment for text in texts for moment in _MOMENT.findall(text)]:
        arrays[f"{name}'s dates and times"] = np.array(moments)
    return arrays


def _digest(data: bytes) -> Array:
    return np.array([hashlib.sha256(data).digest()], DIGEST)
