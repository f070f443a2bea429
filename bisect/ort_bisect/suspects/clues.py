"""Turns what a finding points at, and each setting that helped, into files and commit subjects to suspect."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ort_bisect.suspects.operators import OWN, SHARED, is_kernel_file, kernel_score, path_stem, plain, registered_stems
from ort_profiles.findings.kind import ChangedOption, GpuKernel, GraphRewrite, Mechanism, OperatorCode, SourceArea
from ort_profiles.findings.kinds import pointer_of
from ort_profiles.records import Finding, Remedy

SourceSearch = Callable[[Sequence[str]], Mapping[str, str]]
"""The text of the kernel and optimiser files that hold any of these words, by path."""


@dataclass(frozen=True)
class Clue:
    about: str
    file_score: Callable[[str], float]
    """From 0 to 1."""
    subject: str
    """A regular expression for commit subjects."""
    adds_up: bool = False
    """Whether a commit that changes many of the files is more suspect than one that changes one."""


def clue_for(finding: Finding, sources: SourceSearch) -> Clue | None:
    match pointer_of(finding):
        case OperatorCode(op_type):
            return _operator_code(op_type, sources)
        case GpuKernel(name):
            return _kernel_code(name, sources)
        case GraphRewrite(added, removed):
            return _changed_graph([*added, *removed], sources)
        case ChangedOption(option):
            return _THREADS if "thread" in option.lower() else _OPTIONS
        case Mechanism(name):
            return _about(name)
        case SourceArea() as area:
            return _SOURCE_AREAS[area]
        case None:
            return None


def clues_for_remedy(remedy: Remedy, sources: SourceSearch) -> Iterator[Clue]:
    settings = remedy.settings
    yield from (_optimiser(name, sources) for name in settings.get("disabled_optimizers", ()))
    yield from filter(None, map(_about, [*settings.get("session_options", ()), *settings.get("config", ())]))
    yield from (_option(key, sources) for options in settings.get("provider_options", {}).values() for key in options)


def _about(words: str) -> Clue | None:
    """The area that an option or a mechanism, such as `arena`, belongs to."""
    return next((clue for pattern, clue in _AREAS_BY_WORDS.items() if re.search(pattern, words)), None)


def _area(about: str, core: str, edge: str, subject: str) -> Clue:
    def score(path: str) -> float:
        return OWN if re.search(core, path, re.I) else SHARED if re.search(edge, path, re.I) else 0.0

    return Clue(about, score, subject, adds_up=True)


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
_SOURCE_AREAS = {
    SourceArea.STREAMS: _STREAMS,
    SourceArea.PLACEMENT: _PLACEMENT,
    SourceArea.BETWEEN_OPERATORS: _BETWEEN_OPERATORS,
}
_LIBRARY_KERNELS = {"Conv": r"conv|fprop|winograd|cudnn", "MatMul": r"gemm|gemv|cublas"}
_KIND_OF_OPTIMISER = re.compile("fusion|fuse|eliminat(e|ion)|transformer|optimiz(er|ation)|rewrite", re.I)
_EVERYDAY_WORDS = {"Add", "And", "Or", "Not", "If", "Where", "Log", "Max", "Min", "Size", "Shape", "Constant"}
_INSERTED_BY = {"Memcpy.*": "memcpy", "Reorder.*": "nchwc", "(De)?[Qq]uantizeLinear|QLinear.*": "qdq"}


def _operator_code(operator: str, sources: SourceSearch) -> Clue:
    registered = registered_stems(operator, sources([operator]))
    return Clue(f"{operator}'s kernel", lambda path: kernel_score(operator, path, registered), _any_word([operator]))


def _kernel_code(name: str, sources: SourceSearch) -> Clue:
    """The files of a GPU function, such as `void onnxruntime::cuda::_ResizeNearestKernel<float>(int)`."""
    function = re.split(r"[<(]", name.replace("(anonymous namespace)", ""))[0].split("::")[-1].removeprefix("void ")
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", function)
    operators = ["".join(words[:length]) for length in range(1, len(words) + 1)]
    operators += [operator for operator, pattern in _LIBRARY_KERNELS.items() if re.search(pattern, name, re.I)]
    defined = {path_stem(path).removesuffix("impl"): OWN for path in sources([function]) if is_kernel_file(path)}

    def score(path: str) -> float:
        return max((kernel_score(operator, path, defined) for operator in operators), default=0.0)

    return Clue(f"the code of {function}", score, _any_word(operators))


def _changed_graph(operators: Sequence[str], sources: SourceSearch) -> Clue:
    names = {plain(operator.removeprefix("Fused")) for operator in operators} - {""}
    names |= {stem for pattern, stem in _INSERTED_BY.items() if any(re.fullmatch(pattern, op) for op in operators)}
    optimisers = {path: text for path, text in sources(operators).items() if "/optimizer/" in path}
    # Dozens of optimisers mention Mul, and one or two mention QuickGelu.
    mentions: dict[str, float] = {}
    for operator in operators:
        stems = {path_stem(path) for path, text in optimisers.items() if f'"{operator}"' in text}
        mentions |= {stem: max(mentions.get(stem, 0), min(OWN, 2 / len(stems))) for stem in stems}

    def score(path: str) -> float:
        if "/optimizer/" not in path:
            return max((kernel_score(operator, path, {}) for operator in operators), default=0.0) * SHARED / 2
        # A short name such as `mul` must be a whole word of the path, not the end of `matmul`.
        place = path.partition("/optimizer/")[2]
        if any(name in plain(place) if len(name) > 4 else name in re.split(r"[\W_]", place) for name in names):
            return OWN
        return max(mentions.get(path_stem(path), 0), SHARED / 2)

    return Clue("the graph's optimisers", score, _any_word([*operators, "fusion", "fuse"]))


def _optimiser(name: str, sources: SourceSearch) -> Clue:
    """The files of an optimiser: those that quote its name, or else those that are called like it."""
    stems = {path_stem(path) for path, text in sources([name]).items() if f'"{name}"' in text and "/optimizer/" in path}
    parts = [word for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]+", name) if not _KIND_OF_OPTIMISER.match(word)]
    core = plain("".join(parts))

    def score(path: str) -> float:
        if "/optimizer/" not in path:
            return 0.0
        stem = path_stem(path)
        if stem == "graphtransformerutils":
            # Every optimiser is registered there.
            return SHARED / 10
        places = re.split(r"[/.]", path.partition("/optimizer/")[2])
        if stem in stems or any(_KIND_OF_OPTIMISER.sub("", plain(place)) == core for place in places if core):
            return OWN
        return 2 * SHARED if not stems and parts and stem.startswith(plain("".join(parts[:2]))) else 0.0

    return Clue(f"the optimiser {name}", score, rf"{re.escape(name)}|\b{'.{0,3}'.join(parts or [name])}.*(fus|optimi)")


def _option(key: str, sources: SourceSearch) -> Clue:
    readers = set(sources([key]))

    def score(path: str) -> float:
        return OWN if path in readers else SHARED * _OPTIONS.file_score(path)

    return Clue(f"code that reads {key}", score, ".?".join(map(re.escape, key.split("_")[-2:])), adds_up=True)


def _any_word(words: Sequence[str]) -> str:
    return "|".join(rf"\b{re.escape(word)}\b" for word in words if word and word not in _EVERYDAY_WORDS) or "(?!)"
