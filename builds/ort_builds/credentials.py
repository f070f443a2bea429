"""Keeps the tokens in URLs out of whatever is printed or stored."""

import re

# A password may hold an unescaped slash. A port followed by a path with an @ in it is no password.
# A URL that was taken for a file's path has lost one of its two slashes.
_AFTER_SCHEME = r"(?:(?<=://)|(?<=http:/)(?!/)|(?<=https:/)(?!/))"
_USERINFO = re.compile(_AFTER_SCHEME + r"(?:[^/\s:]*:(?!\d+/)\S*@|[^/\s]*@)")
_QUERY_OR_FRAGMENT = re.compile(_AFTER_SCHEME + r"([^\s?#]*)[?#]\S*?(?=[.,:;)'`\"]*(?:\s|$))")


def without_credentials(text: str) -> str:
    """`text` with the userinfo, query and fragment of each of its URLs left out."""
    return _QUERY_OR_FRAGMENT.sub(r"\1", _USERINFO.sub("", text))
