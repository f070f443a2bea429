"""Finds paths in texts and names. Exporters name nodes `/encoder/layer.0/MatMul`, which looks like one and is none."""

import os
import re

from ort_bisect.share.known_words import WORD, is_of_networks

_START = re.compile(
    r"""(?<![^\W_])(?<![.)\]/<])(?:~\w*|\.{1,2})?/(?=[^\s/]|/[\w.-]+/)
      | [/\\](?:home|Users|mnt|root)[/\\] | (?<![\w.])(?:~|\.{1,2})\\(?=\w)
      | \b[A-Za-z][\w+]*:// | \b[A-Za-z]:[\\/] | \\\\(?=[\w.-]+\\)""",
    re.VERBOSE,
)
# A path may hold spaces, so everything up to the line's last separator goes too.
_PATH = re.compile(r"""(?:[^\n]*[/\\])?[^\s'"]*""")
_SCOPE = re.compile(r"/(?!(?:net|inputs?|outputs?)/)(\w+)(\.\d+)*(?:/+\w+(?:\.\d\w*)*)*/?")
_ONE_MODULE = re.compile(r"/\w+/([A-Z][A-Za-z]+)(_\w+)?")
_PIECE = re.compile(r"[^\W_]+|[^\w./][^\W_]*")


def private_span(name: str) -> tuple[int, int] | None:
    """The start and end of the path in a name. An ending that any network has, such as `/Conv`, is left out."""
    start = _START.search(name)
    if not start or _is_scope(name[start.start() :]):
        return None
    ends = [piece.end() for piece in _PIECE.finditer(name, start.start()) if not is_of_networks(piece[0])]
    return (start.start(), ends[-1]) if ends else None


def without_paths(text: str, replacement: str) -> str:
    position = 0
    while start := _START.search(text, position):
        word = text[start.start() :].split(maxsplit=1)[0].rstrip(".,:;'\")")
        position = start.start() + len(word or start[0])
        if private_span(word) and (path := _PATH.match(text, start.start())):
            text, position = text[: path.start()] + replacement + text[path.end() :], path.start() + len(replacement)
    return text


def _is_scope(name: str) -> bool:
    if module := _ONE_MODULE.fullmatch(name):
        return is_of_networks(module[1])
    scope = _SCOPE.fullmatch(name)
    if not scope or os.path.isdir(f"/{scope[1]}"):  # noqa: PTH112  `Path.is_dir` raises on a long name.
        return False
    return bool(scope[2]) or all(map(is_of_networks, WORD.findall(scope[1])))
