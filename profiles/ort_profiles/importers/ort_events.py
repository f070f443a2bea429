"""The events of an ORT profile, decoded a megabyte at a time so that memory does not grow with the file."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from ort_profiles.errors import BadData
from ort_profiles.importers.base import open_content
from ort_profiles.slices import MAX_TIME_NS

CHUNK_CHARACTERS = 1 << 20
MAX_EVENT_CHARACTERS = 16 << 20

_BETWEEN_EVENTS = re.compile(r'\}\s*(,)\s*\{\s*"(?:cat|pid|tid|dur|ts|ph|name|args)"\s*:')
_NAME_AS_ORT_WRITES_IT = re.compile(r'(?<="name" :)"(.*?)"(?=,"args" : \{)', re.DOTALL)
_MAX_MICROSECONDS = MAX_TIME_NS / 1000
_Id = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]


class Arguments(msgspec.Struct, frozen=True, gc=False):
    op_name: str | None = None
    provider: str | None = None
    stream: str | int | None = None
    input_type_shape: msgspec.Raw = msgspec.Raw()
    thread_scheduling_stats: msgspec.Raw = msgspec.Raw()


class Event(msgspec.Struct, gc=False):
    name: str
    ph: str = "X"
    cat: str = ""
    ts: Annotated[float, msgspec.Meta(ge=-_MAX_MICROSECONDS, le=_MAX_MICROSECONDS)] = 0
    dur: Annotated[float, msgspec.Meta(ge=-_MAX_MICROSECONDS, le=_MAX_MICROSECONDS)] | None = None
    tid: _Id = 0
    args: Arguments = Arguments()


_decode = msgspec.json.Decoder(list[Event]).decode


def read_events(path: Path) -> Iterator[list[Event]]:
    with open_content(path) as content:
        text = io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace", newline="")
        try:
            pending = text.read(CHUNK_CHARACTERS)
            while more := text.read(CHUNK_CHARACTERS):
                events, pending = _whole_events(pending)
                yield events
                if len(pending) > MAX_EVENT_CHARACTERS:
                    raise msgspec.DecodeError(f"no whole event in {MAX_EVENT_CHARACTERS:,} characters")
                pending += more
            yield _events(pending)
        except (msgspec.ValidationError, RecursionError) as error:
            raise BadData(f"{path} is JSON, but not an ORT profile: {error}.") from error
        except msgspec.DecodeError as error:
            raise BadData(
                f"{path} is cut off or damaged ({error}). Copy it again, or profile again and let "
                "end_profiling() finish."
            ) from error


def _whole_events(text: str) -> tuple[list[Event], str]:
    """Decode the start of an open list, and return the rest as an open list."""
    commas = [match.start(1) for match in _BETWEEN_EVENTS.finditer(text, max(0, len(text) - CHUNK_CHARACTERS // 64))]
    # A comma that only looks like a boundary leaves brackets or a string open, so decoding up to it fails.
    for comma in reversed(commas[-3:] or [match.start(1) for match in _BETWEEN_EVENTS.finditer(text)][-3:]):
        try:
            return _events(text[:comma] + "]"), "[" + text[comma + 1 :]
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            continue
    return [], text


def _events(text: str) -> list[Event]:
    try:
        return _decode(text)
    except msgspec.DecodeError:
        # ORT writes node names unescaped, so a quote or backslash in one breaks its JSON.
        return _decode(_NAME_AS_ORT_WRITES_IT.sub(lambda name: json.dumps(name[1]), text))
