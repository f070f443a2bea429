"""Keeps the tokens in URLs out of whatever is printed or stored."""

import re
from collections.abc import Iterable

# A password may hold an unescaped slash. A port followed by a path with an @ in it is no password.
# A URL that was taken for a file's path has lost one of its two slashes.
_AFTER_SCHEME = r"(?:(?<=://)|(?<=http:/)(?!/)|(?<=https:/)(?!/))"
_USERINFO = re.compile(_AFTER_SCHEME + r"(?:[^/\s:]*:(?!\d+/)\S*@|[^/\s]*@)")
_QUERY_OR_FRAGMENT = re.compile(_AFTER_SCHEME + r"([^\s?#]*)[?#]\S*?(?=[.,:;)'`\"]*(?:\s|$))")
_USERINFO_OR_QUERY = re.compile(r"(?<=://)[^/\s]*@|\?[^\s#]+")


def without_credentials(text: str) -> str:
    """`text` with the userinfo, query and fragment of each of its URLs left out."""
    return _QUERY_OR_FRAGMENT.sub(r"\1", _USERINFO.sub("", text))


class CredentialMask:
    """Swaps the credentials of some URLs for numbers, in a file that is kept, and back again for a tool to read."""

    def __init__(self, texts: Iterable[str]) -> None:
        found = dict.fromkeys(each for text in texts for each in _USERINFO_OR_QUERY.findall(text))
        self._masks = {each: f"<credentials {number}>" for number, each in enumerate(found, 1)}

    def masked(self, text: str) -> str:
        return _USERINFO_OR_QUERY.sub(lambda found: self._masks.get(found[0], found[0]), text)

    def unmasked(self, text: str) -> str:
        for credentials, mask in self._masks.items():
            text = text.replace(mask, credentials)
        return text
