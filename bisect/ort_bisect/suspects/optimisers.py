"""The clues of a graph that is optimised in another way, and of an optimiser whose removal helped."""

import re
from collections.abc import Sequence
from typing import Any

import onnx

from ort_bisect.suspects.clue import NEARBY, OWN, SHARED, Clue, Place, any_word
from ort_bisect.suspects.kernels import operator_places, pin
from ort_bisect.suspects.lines import Line
from ort_bisect.suspects.operators import path_stem, plain
from ort_bisect.suspects.source import Source

FOLDER = "/optimizer/"
_KIND = re.compile("fusion|fuse|eliminat(e|ion)|transformer|optimiz(er|ation)|rewrite", re.I)
_INSERTED_BY = {
    "Memcpy.*": "memcpy",
    "Reorder.*": "nchwc",
    "(De)?[Qq]uantizeLinear|QLinear.*": "qdq",
    "Cast": "insertcast",
}


def changed_graph(added: Sequence[str], removed: Sequence[str], source: Source) -> Clue:
    operators = [*added, *removed]
    names = {plain(operator.removeprefix("Fused")) for operator in operators} - {""}
    names |= {stem for pattern, stem in _INSERTED_BY.items() if any(re.fullmatch(pattern, op) for op in operators)}
    # Dozens of optimisers mention Mul, and one or two mention QuickGelu.
    mentions: dict[str, float] = {}
    for operator in operators:
        stems = {path_stem(path) for path in source.holding(f'"{operator}"', FOLDER)}
        mentions |= {stem: max(mentions.get(stem, 0), min(OWN, (2 / len(stems)) ** 0.5)) for stem in stems}

    def score(path: str) -> float:
        place = path.partition(FOLDER)[2]
        # A short name such as `mul` must be a whole word of the path, not the end of `matmul`.
        if any(name in plain(place) if len(name) > 4 else name in re.split(r"[\W_]", place) for name in names):
            return OWN
        return mentions.get(path_stem(path), 0) if place else 0

    def factor(line: Line) -> float:
        return 1 if any(f'"{operator}"' in line.text for operator in operators) else 0.7

    places = [
        Place("an optimiser that handles an operator which came or went", score, factor),
        Place("an optimiser", lambda path: NEARBY * (FOLDER in path)),
        *(place.scaled(NEARBY) for operator in operators[:4] for place in operator_places(operator, source)),
    ]
    if added and all(map(onnx.defs.has, added)):
        places += [pin("ONNX", f"which defines {op} by other operators") for op in removed if _is_function(op)]
    return Clue("the graph's optimisers", places, any_word([*operators, "fusion", "fuse"]))


def _is_function(operator: str) -> bool:
    """Whether ONNX gives it a body, which takes its place where no kernel fits."""
    schema: Any = onnx.defs.get_schema(operator) if onnx.defs.has(operator) else None
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def optimiser(name: str, source: Source) -> Clue:
    """Its files are those that quote its name, or else those that are called like it."""
    holders = source.holding(name, FOLDER)
    stems = {path_stem(path) for path, text in holders.items() if f'"{name}"' in text} - {"graphtransformerutils"}
    parts = [word for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]+", name) if not _KIND.match(word)]
    core = plain("".join(parts))

    def score(path: str) -> float:
        if FOLDER not in path:
            return 0
        folders = re.split(r"[/.]", path.partition(FOLDER)[2])
        return OWN * (path_stem(path) in stems or any(_KIND.sub("", plain(each)) == core for each in folders if core))

    def is_called_alike(path: str) -> bool:
        return FOLDER in path and bool(parts) and not stems and path_stem(path).startswith(plain("".join(parts[:2])))

    places = [
        Place(f"the optimiser {name}", score),
        Place(f"an optimiser that is called like {name}", lambda path: SHARED * is_called_alike(path)),
        Place(f"where {name} is applied", lambda path: OWN * (path in holders), lambda line: name in line.text),
    ]
    subject = rf"{re.escape(name)}|\b{'.{0,3}'.join(parts or [re.escape(name)])}.*(fus|optimi)"
    return Clue(f"the optimiser {name}", places, subject)
