"""Reads the URL of a service's requests. It must name this machine, and no name is ever looked up."""

from ipaddress import ip_address
from string import punctuation
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from ort_harness.plan import FREE_PORT

LOOPBACK = "127.0.0.1"
EXAMPLE = "http://localhost:8000/predict"
_ADDRESSES_BY_NAME = {"localhost": (LOOPBACK, "::1"), "0.0.0.0": (LOOPBACK,), "::": ("::1",)}


class RequestUrl(NamedTuple):
    host: str
    """With its port, as in the header of that name."""
    addresses: tuple[str, ...]
    port: int
    target: str
    """The path and the query."""


def split_url(text: str) -> RequestUrl:
    """Raises `ValueError`, with what to write instead. `{port}` counts as port 1."""
    text = text.strip().replace(FREE_PORT, "1")
    try:
        url = urlsplit(text if "://" in text.partition("?")[0] else f"http://{text}")
        name, port = url.hostname, url.port
    except ValueError:
        name = port = None
    if not name or port == 0:
        raise ValueError(f"that is no URL; write it as in {EXAMPLE}")
    if url.scheme != "http":
        raise ValueError(f"only plain HTTP is spoken; start the server without TLS, and write it as in {EXAMPLE}")
    if url.username is not None:
        raise ValueError("take the user and password out of the URL, and give an 'Authorization' header")
    query = f"?{url.query}" if url.query else ""
    return RequestUrl(url.netloc, _addresses(name), port or 80, quote((url.path or "/") + query, safe=punctuation))


def _addresses(name: str) -> tuple[str, ...]:
    if name in _ADDRESSES_BY_NAME:
        return _ADDRESSES_BY_NAME[name]
    try:
        if (address := ip_address(name)).is_loopback:
            return (str(address),)
    except ValueError:
        pass
    raise ValueError(f"requests go only to the server that ort-bisect starts; write localhost in place of {name}")
