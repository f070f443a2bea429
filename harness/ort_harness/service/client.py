"""Sends one request. `http.client` costs little, knows no proxy and follows no redirect."""

import http.client
import socket
from collections.abc import Callable
from contextlib import closing
from http import HTTPStatus

from ort_common.sentences import NOTHING, Sentence, private, public, say
from ort_harness.service.messages import Message

SHOWN_BYTES = 300
NOT_READY = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)


class RequestFailed(Exception):
    def __init__(self, message: Message, kind: str, detail: str, *, may_be_early: bool = False) -> None:
        super().__init__(kind)
        self.kind, self.detail, self._name = kind, detail, message.name
        self.may_be_early = may_be_early
        """Whether a server that is still starting may do this."""

    @property
    def sentence(self) -> Sentence:
        return say(
            "a request{body} got {kind}{detail}",
            body=private(f" with {self._name}", instead="") if self._name else NOTHING,
            kind=public(self.kind),
            detail=private(f" ({self.detail})", instead="") if self.detail else NOTHING,
        )


def response_to(message: Message, connect: Callable[[], socket.socket]) -> bytes:
    """Its body. Raises `RequestFailed` unless the request succeeds.

    Each request has a connection of its own. A kept one stays with one worker, and there some servers' responses
    wait 40 ms for a delayed acknowledgement, which would drown the rest.
    """
    try:
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = connect()
            connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.request(message.method, message.target, message.body, message.headers)
            with connection.getresponse() as response:
                body = response.read()
    except (OSError, http.client.HTTPException) as error:
        is_refused = isinstance(error, ConnectionRefusedError)
        raise RequestFailed(message, "no response", str(error), may_be_early=is_refused) from None
    if not HTTPStatus.OK <= response.status < HTTPStatus.MULTIPLE_CHOICES:
        location, text = response.getheader("location"), body[:SHOWN_BYTES].decode(errors="replace")
        detail = f"it redirects to {location}" if location else " ".join(text.split())
        raise RequestFailed(message, f"status {response.status}", detail, may_be_early=response.status in NOT_READY)
    return body
