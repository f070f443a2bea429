"""The requests of a plan, ready to be sent."""

import codecs
import json
import mimetypes
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import httpx2

from ort_harness.errors import BadWorkload
from ort_harness.plan import RequestPlan
from ort_harness.workload.request_url import RequestUrl

COMPUTED_HEADERS = ("content-length", "transfer-encoding", "accept-encoding")
"""Those that were copied from another request do not hold for ours. A compressed response could not be compared."""


class Message(NamedTuple):
    method: str
    target: str
    headers: Mapping[str, bytes]
    body: bytes | None
    name: str = ""
    """That of the body's file."""


def messages_of(plan: RequestPlan, url: RequestUrl) -> list[Message]:
    """A POST for each body, or else one GET."""
    given = {"host": url.host} | {name.lower(): value for name, value in plan.headers.items()}
    headers = {name: value.encode() for name, value in given.items() if name not in COMPUTED_HEADERS}
    if not plan.bodies:
        return [Message("GET", url.target, headers, None)]
    messages = []
    for file in map(Path, plan.bodies):
        body, content_type = _body_and_type(file)
        own = {"content-type": content_type.encode()} | headers
        if plan.form_field:
            form = httpx2.Request("POST", "/", files={plan.form_field: (file.name, body, content_type)})
            body, own["content-type"] = form.read(), form.headers["content-type"].encode()
        messages.append(Message("POST", url.target, own, body, file.name))
    return messages


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise BadWorkload(f"cannot read the request's body {file}: {error.strerror}.") from None


def _body_and_type(file: Path) -> tuple[bytes, str]:
    """Editors on Windows save text with a byte order mark, or as UTF-16, and many servers refuse both."""
    body = _read(file)
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(body), dict | list):
            return body.decode(json.detect_encoding(body)).encode(), "application/json"
    content_type = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
    return body.removeprefix(codecs.BOM_UTF8) if content_type.startswith("text/") else body, content_type
