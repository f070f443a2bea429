"""What sets a node apart from others of its operator, and the lines of a kernel that concern it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import onnx

from ort_bisect.suspects.definitions import defined_name
from ort_bisect.suspects.lines import Line
from ort_bisect.suspects.operators import plain

FAVOURED, NOT_RUN = 1.6, 0.3
"""For a line that names the node's attribute or element type, and for one that serves another mode or type."""
_TYPES = {
    "float16": r"(?<!b)(float|fp|f)16|half(?!_?pixel)|hgemm",
    "bfloat16": r"bf(loat)?16",
    "float8": r"(float|fp)8",
    "double": r"double|dgemm",
    "string": r"string",
}
"""By a profile's name for an element type that has code of its own, what the source calls it."""


def attribute_words(nodes: Sequence[onnx.NodeProto]) -> list[str]:
    """The values of the nodes' text attributes, and the names of the switches that are not at their default."""
    return sorted({word for node in nodes for word in _words(node) if re.fullmatch(r"\w{4,40}", word)})


def _words(node: onnx.NodeProto) -> Iterator[str]:
    defaults = {name: each.default_value for name, each in _declared(node.op_type).items()}
    given = {each.name: each for each in node.attribute}
    for name, each in ({"mode": defaults["mode"]} | given if "mode" in defaults else given).items():
        if each.type == onnx.AttributeProto.STRING:
            yield each.s.decode(errors="replace")
        elif each.type == onnx.AttributeProto.INT and (name not in defaults or each.i != defaults[name].i):
            yield name


def node_factor(operator: str, words: Sequence[str], inputs: str) -> Callable[[Line], float]:
    """How much more or less a line concerns the node than others do. `inputs` is such as `float16[1,3] int64[2]`."""
    types, other_modes = re.findall(r"(\w+)\[", inputs), _other_modes(operator, words)
    own_types = [pattern for name, pattern in _TYPES.items() if name in types]

    @cache
    def is_of_other_mode(code: str) -> bool:
        names = plain(code)
        return any(plain(mode) in names for mode in other_modes) and not any(plain(word) in names for word in words)

    def factor(line: Line) -> float:
        where = f"{line.file_name} {line.scope}".lower()
        if any(plain(word) in plain(line.scope + line.key) for word in words):
            return FAVOURED
        if other_modes and (is_of_other_mode(defined_name(line.scope)) or is_of_other_mode(_hunk_text(line))):
            return NOT_RUN
        if any(re.search(pattern, f"{where} {line.text.lower()}") for pattern in own_types):
            return FAVOURED
        return NOT_RUN if types and re.search("|".join(_TYPES.values()), where) else 1

    return factor


def _hunk_text(line: Line) -> str:
    return "".join(line.hunk.removed + line.hunk.added) if line.hunk else ""


def _other_modes(operator: str, words: Sequence[str]) -> set[str]:
    """The values that ONNX's description of the attribute `mode` quotes, if the nodes have another of them."""
    mode = _declared(operator).get("mode")
    modes = set(re.findall(r"[\"'`](\w{4,})[\"'`]", mode.description)) if mode else set()
    return modes - set(words) if modes.intersection(words) else set()


def _declared(operator: str) -> dict[str, Any]:
    return dict(onnx.defs.get_schema(operator).attributes) if onnx.defs.has(operator) else {}
