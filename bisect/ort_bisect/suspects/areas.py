"""The parts of ONNX Runtime that are no kernel or optimiser, such as its streams, known by their paths."""

import re

from ort_bisect.suspects.clue import NEARBY, OWN, Clue, Place
from ort_bisect.suspects.lines import Line
from ort_bisect.suspects.source import Source
from ort_profiles.findings.kind import SourceArea


def _area(about: str, core: str, edge: str, subject: str) -> Clue:
    def is_about_it(line: Line) -> bool:
        return bool(re.search(subject, line.text, re.I))

    places = [
        Place(about, lambda path: OWN * bool(re.search(core, path, re.I))),
        Place(
            f"a file that can bear on {about}",
            lambda path: NEARBY * bool(re.search(edge, path, re.I)),
            lambda line: 2 if is_about_it(line) else 1,
        ),
    ]
    return Clue(about, places, subject, adds_up=True)


_STREAMS = _area(
    "streams and data transfer",
    r"(?<![a-z])stream|data_transfer|fence|memcpy|io_?binding",
    r"(cuda|tensorrt|framework/)_?(execution_provider|allocator)|executor|execution_(plan|steps|frame)|planner",
    r"(?<![a-z])stream|synchroni[sz]|\basync|memcpy|data.?transfer|io.?binding",
)
_PLACEMENT = _area(
    "the placing of nodes on providers",
    r"partition|fallback|capability",
    r"execution_provider|kernel_(registry|lookup)|provider_(factory|bridge)",
    r"fall.?back|partition|capability",
)
_BETWEEN_OPERATORS = _area(
    "the code that runs between operators",
    r"executor|execution_(frame|steps|context)",
    r"op_kernel_context|framework/(utils|session_state)\.|inference_session\.|pybind_(state|mlvalue)|arena|thread",
    r"executor|overhead",
)
_THREADS = _area("thread pools", r"thread", r"platform/.*env|session_options|cpuid", r"thread|affinit|spin")
_OPTIONS = _area(
    "options and dependencies",
    r"provider_(info|options)|session_options",
    r"provider_factory|pybind_state|cmake/(deps|external)",
    r"\b(default|option|upgrade|bump)",
)
_AREAS_BY_WORDS = {
    "thread|spinning": _THREADS,
    "arena|pattern|outputs": _area(
        "memory allocation", r"arena|bfc|mem_pattern", r"allocat|execution_frame", r"arena|allocat|memory"
    ),
    "weights|prepacking": _area(
        "the loading of weights", r"prepack|initializer", r"tensorprotoutils|session_state", r"pre.?pack|initializer"
    ),
    "execution_(mode|order)": _area(
        "the executors", r"executor|execution_(plan|steps)", r"planner|stream|thread", r"executor|parallel|stream"
    ),
    "optimi[sz]": _area("the graph's optimisers", r"graph_transformer_utils", r"/optimizer/", r"fusion|\bfuse|optimiz"),
    "^graph$": _area("the graph's own code", r"/graph/graph\.", r"/graph/", r"resolve|shape infer"),
}
SOURCE_AREAS = {
    SourceArea.STREAMS: _STREAMS,
    SourceArea.PLACEMENT: _PLACEMENT,
    SourceArea.BETWEEN_OPERATORS: _BETWEEN_OPERATORS,
}


def area_of(words: str) -> Clue | None:
    """The area that an option or a mechanism, such as `arena`, belongs to."""
    return next((clue for pattern, clue in _AREAS_BY_WORDS.items() if re.search(pattern, words)), None)


def changed_option(option: str) -> Clue:
    return _THREADS if "thread" in option.lower() else _OPTIONS


def provider_option(key: str, source: Source) -> Clue:
    readers = source.holding(key)
    reading = Place(
        f"a file that reads {key}", lambda path: OWN * (path in readers), lambda line: 1 + (key in line.text)
    )
    places = [reading, *(place.scaled(NEARBY) for place in _OPTIONS.places)]
    return Clue(f"the option {key}", places, ".?".join(map(re.escape, key.split("_")[-2:])), adds_up=True)
