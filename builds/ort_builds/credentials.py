"""Keeps the tokens in URLs out of whatever is printed or stored."""

import re

# A password may hold an unescaped slash. A port followed by a path with an @ in it is no password.
_USERINFO = re.compile(r"(?<=://)(?:[^/\s:]*:(?!\d+/)\S*@|[^/\s]*@)")
_QUERY_OR_FRAGMENT = re.compile(r"(://[^\s?#]*)[?#]\S*?(?=[.,:;)'`\"]*(?:\s|$))")


def without_credentials(text: str) -> str:
    """`text` with the userinfo, query and fragment of each of its URLs left out."""
    return _QUERY_OR_FRAGMENT.sub(r"\1", _USERINFO.sub("", text))
