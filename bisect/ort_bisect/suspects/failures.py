"""The clue of an error: the code that words it, the files that it names, and the operator that raised it."""

import re

from ort_bisect.suspects.clue import NEARBY, OWN, SHARED, Clue, Place, any_word
from ort_bisect.suspects.kernels import operator_places, pin
from ort_bisect.suspects.lines import Line
from ort_bisect.suspects.source import Source

_FILE = re.compile(r"(\w+\.(?:cc|cpp|cu|h)):\d+")
_OPERATOR = re.compile(r"(?:while running |Op \(|implementation for |op_?type: ?)([A-Z]\w+)")
_TEXT = re.compile(r'"([^"\n]{16,})"')
_CHECK = re.compile(r"ORT_(?:ENFORCE|RETURN_IF\w*)\(([^,\n]{8,}?)(?:,|\);)")
_OF_ONNX = re.compile(r"(Shape|Type)InferenceError|IR version|[Oo]pset \d+")


def failure(error: str, source: Source) -> Clue:
    def is_quoted(code: str) -> bool:
        return any(
            words.strip() in error for words in _TEXT.findall(code) + _CHECK.findall(code) if " " in words.strip()
        )

    def factor(line: Line) -> float:
        return is_quoted(line.text)

    files, operators = _FILE.findall(error), _OPERATOR.findall(error)[-1:]
    # A model that is refused while it loads has run no kernel.
    kernels = NEARBY if "InferenceError" in error else 1
    places = [
        Place("the words of the error", lambda path: 2 * OWN * is_quoted(source.texts.get(path, "")), factor),
        Place("a file that the error names", lambda path: SHARED * (path.rpartition("/")[2] in files)),
        *(place.scaled(kernels) for operator in operators for place in operator_places(operator, source)),
    ]
    if "InferenceError" in error:
        places.append(Place("the inference of shapes and types", lambda path: OWN * ("/core/graph/" in path), _infers))
    if _OF_ONNX.search(error):
        places.append(pin("ONNX", "which checks models").scaled(SHARED))
    return Clue("the operator that fails", places, any_word(operators))


def _infers(line: Line) -> bool:
    """Schemas are left out: each holds the inference of only its own operator."""
    return "_defs." not in line.file_name and bool(re.search("infer|propagat", line.path + line.scope, re.I))
