"""Sorts source files into groups that can be compiled as one, so that their headers are parsed once."""

import re
import zlib
from collections.abc import Mapping
from functools import cache

BYTES_PER_GROUP = 250_000
HEADER_BYTES = 6_000
"""What a file adds to a group besides its own text."""

# ORT and its dependencies do not indent namespaces, so what a file defines for itself starts its line.
_OWN_NAME = re.compile(
    r"""(?mx) ^(?: \#\s*define\s+(\w+)
                 | (?:template\s*<.*>\s*)?(?:struct|class|enum(?:\s+class)?)\s+(\w+)\s*(?:final\s*)?[:{]
                 | (?!using\b|typedef\b|namespace\b|template\b|return\b)
                   (?:[A-Za-z_][^(=;{\n]*?[\s*&>])?(?<!::)(?![A-Z_\d]+\()([A-Za-z_]\w*)\s*(?:\(|\[|=|\{) )"""
)
_HEADER = re.compile(r"(?m)^#\s*include\s(?!.*\.inc\b)")


def groups(texts: Mapping[str, str]) -> dict[int, list[str]]:
    """The names of files by group. A file stays in its group when others come, go or change.

    Files that define the same name stay apart. The compiler would refuse most such pairs, but it would take two
    functions for overloads, and might then call the other file's.
    """
    weight = sum(len(text) + HEADER_BYTES for text in texts.values())
    count = 2 ** (weight // BYTES_PER_GROUP).bit_length()  # A power of two, so that it seldom changes.
    members: dict[int, list[str]] = {}
    taken: dict[int, set[str]] = {}
    for name, text in sorted(texts.items()):
        own = _own_names(text)
        first = zlib.crc32(name.encode()) % count
        choices = [*range(first, count), *range(first), *range(count, count + len(texts))]
        number = next(number for number in choices if own.isdisjoint(taken.get(number, ())))
        members.setdefault(number, []).append(name)
        taken.setdefault(number, set()).update(own)
    return members


@cache
def _own_names(text: str) -> frozenset[str]:
    return frozenset("".join(found) for found in _OWN_NAME.findall(text)) - {"operator"}


def include(path: str, text: str) -> str:
    """The lines that add a file to its group. Some of protobuf's open a set of macros, and leave it open."""
    opened = re.findall(r"(?m)^#include (.*_def\.inc.)", text)
    is_left_open = len(opened) > len(re.findall(r"(?m)^#include .*_undef\.inc", text))
    return f'#include "{path}"\n' + (f"#include {opened[0].replace('_def.', '_undef.')}\n" if is_left_open else "")


@cache
def depends_on_macros(text: str) -> bool:
    """Whether it sets a macro for its headers to see, which they would not if they had been read before."""
    before_last_include = text[: max((found.start() for found in _HEADER.finditer(text)), default=0)]
    return bool(re.search(r"(?m)^ *# *(define|undef)\s+(?!NO_IMPORT_ARRAY|PY_ARRAY_|NPY_)", before_last_include))
