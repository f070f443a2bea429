"""The top-level definitions of a C++ file. ONNX Runtime does not indent namespaces, so each starts at the margin."""

import re
from collections.abc import Iterator
from functools import cache

_START = re.compile(r"(?m)^(?=[A-Za-z_]|#define )")
_NO_CODE = re.compile(r'//.*|"[^"\n]*"|/\*[\s\S]*?\*/')
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
_DECLARED = re.compile(r"(?:#define|class|struct|using|enum(?: class)?) +(\w+)")
_FUNCTION = re.compile(r"(?:(\w+)::)?(?:~?(\w+)|operator\S*)\s*\(")


def starts_definition(line: str) -> bool:
    return bool(_START.match(line))


@cache
def defined_name(heading: str) -> str:
    """What the line starts to define: for a method its class, and for a macro's call the macro. Empty if unknown."""
    count = 1
    while count:
        heading, count = _TEMPLATE_ARGUMENTS.subn("", heading)
    if declared := _DECLARED.search(heading):
        return declared[1]
    function = _FUNCTION.search(heading)
    return (function[1] or function[2] or "") if function else ""


def definitions(text: str) -> Iterator[tuple[str, str]]:
    """The name and the code of each."""
    for code in _START.split(_NO_CODE.sub("", text)):
        if name := defined_name(code.partition("\n")[0]):
            yield name, code
