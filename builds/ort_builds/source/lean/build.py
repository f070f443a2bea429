"""Turns a configured build folder into a lean one, and compiles what it needs."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ort_builds.cache.files import replacing
from ort_builds.source.lean import kernels, stand_ins
from ort_builds.source.lean.compiling import Compiling, compile_like
from ort_builds.source.lean.linking import MAIN, library_of, link_edges
from ort_builds.source.lean.untimed import is_untimed
from ort_builds.source.recipe import Recipe
from ort_builds.source.steps.build_log import diagnose
from ort_builds.source.steps.ninja import BuildFolder, Edge, shell_word
from ort_builds.source.steps.shell import StepFailed

GOAL = "lean-objects"


class NeedsFullBuild(Exception):
    """The commit may well build, but not leanly."""


class LeanBuild:
    def __init__(
        self,
        folder: BuildFolder,
        statements: list[str],
        configured: list[Edge],
        recipe: Recipe,
        jobs: int,
        lessons: Path,
    ) -> None:
        """`lessons` is a file that remembers, from build to build, which sources cannot be joined."""
        assert recipe.operators is not None
        self._folder, self._asked, self._jobs, self._lessons = folder, recipe.operators, jobs, lessons
        self._configured = configured
        lister = f"{shell_word(folder.setting('CMAKE_NM'))} -Pg $in > $out"
        self._statements = [*statements, f"rule SYMBOLS\n  command = {lister}\n  description = Listing symbols"]
        outputs = {output for edge in configured if edge.rule == "CUSTOM_COMMAND" for output in edge.outputs}
        self._generated = outputs | {str(folder.path / output) for output in outputs}
        self._read: Callable[[str], str] = cache(self._read_file)
        self._compiling = Compiling(
            folder, self._text, lambda edge: is_untimed(edge.target, folder.in_repository(edge.inputs[0]) or "", recipe)
        )
        with suppress(OSError, ValueError):
            self._compiling.alone, self._compiling.plain = map(set, json.loads(lessons.read_text()))
        self._sources = [edge for edge in self._configured if edge.compiles]
        self._libraries: dict[str, kernels.LibraryKernels] = defaultdict(kernels.LibraryKernels)
        for edge in self._sources:
            name = self._compiling.name(edge)
            if kernels.is_optional(folder.in_repository(edge.inputs[0]), lambda: self._text(edge)):  # noqa: B023
                self._libraries[library_of(edge)].left_out[name] = self._text(edge)
        self._listed: set[str] = set()
        self.edges: list[Edge] = []

    def prepare(self) -> frozenset[str]:
        """Compile all that the wheel needs, and leave the linking to `build.py`. Returns what was left out."""
        for library in self._libraries.values():
            found = [path for name in self._asked for path in library.files_registering(name, is_missing=False)]
            self._take(library, found)
        self._compile({})
        while self._take_missing():
            self._compile({})
        missing = {name: set(filter(kernels.is_own, library.undefined)) for name, library in self._libraries.items()}
        everything = set().union(*missing.values())
        operators = kernels.operators_of(everything)
        functions = {symbol for symbol in everything if not kernels.registered_operator(symbol)}
        if lost := sorted((operators | functions) & self._asked):
            raise NeedsFullBuild(f"the source file of {lost[0]} was not found")
        self._compile({name: self._stand_ins(name, symbols, operators) for name, symbols in missing.items()})
        with replacing(self._lessons) as file:
            file.write(json.dumps([sorted(self._compiling.alone), sorted(self._compiling.plain)]).encode())
        return frozenset(operators | set(filter(kernels.is_function, functions)))

    def _take_missing(self) -> bool:
        """Add the files that are likeliest to define what is still undefined. Says whether there were any."""
        before = sum(len(library.left_out) for library in self._libraries.values())
        files_read = cache(self._folder.files_read)
        # A provider calls the CPU's code through a bridge, under the same names.
        asked = self._asked.union(*(each.used_by_kernels for name, each in self._libraries.items() if name != MAIN))
        for library in self._libraries.values():
            found = set()
            for operator in kernels.operators_of(library.undefined) & self._asked:
                found.update(library.files_registering(operator, is_missing=True))
            alike = {(kernels.names(s), *sorted(library.users[s])): s for s in kernels.wanted_functions(library, asked)}
            for symbol in alike.values():
                headers = set().union(*(files_read().get(user, ()) for user in library.users[symbol]))
                texts = {path: self._read(path) for path in headers if "/providers/" in path or "/contrib_ops/" in path}
                found.update(library.files_defining(symbol, texts))
            self._take(library, found)
        return sum(len(library.left_out) for library in self._libraries.values()) < before

    def _take(self, library: kernels.LibraryKernels, paths: Iterable[str]) -> None:
        for path in set(paths):
            del library.left_out[path]

    def _stand_ins(self, name: str, symbols: set[str], operators: set[str]) -> tuple[Edge, str]:
        """The edge that compiles a library's stand-ins, and its linker script."""
        registrations = set(filter(kernels.registered_operator, symbols))
        empty = min((s for s in self._libraries[name].defined if kernels.EMPTY_REGISTRATION in s), default=None)
        if registrations and not empty:
            raise NeedsFullBuild("it has no empty kernel registration")
        code = stand_ins.code(operators, set(filter(kernels.is_function, symbols - registrations)))
        source = self._compiling.write(f"stand-ins{name}.cc", code)
        model = next(
            e for e in self._sources if e.rule.startswith("CXX") and e.target == (name or "onnxruntime_framework")
        )
        script = self._compiling.write(f"stand-ins{name}.ld", stand_ins.linker_script(registrations, empty or ""))
        return compile_like(model, source, f"{source}.o"), script

    def _compile(self, stand_in_edges: dict[str, tuple[Edge, str]]) -> None:
        """Compile ONNX Runtime's own objects and list their symbols. Given stand-ins, compile the dependencies too."""
        while True:
            holds, listings = self._write(stand_in_edges)
            try:
                self._folder.ninja(f"-j{self._jobs}", "-k0", GOAL)
                break
            except StepFailed as failure:
                if not self._simplify_failed(failure, holds):
                    raise
        for output, listing in listings.items():
            if output not in self._listed:
                self._listed.add(output)
                source, symbols = holds[output][0], (self._folder.path / listing).read_text()
                self._libraries[library_of(source)].add(output, symbols, is_bridge=kernels.is_bridge(source.inputs[0]))

    def _write(self, stand_in_edges: dict[str, tuple[Edge, str]]) -> tuple[dict[str, list[Edge]], dict[str, str]]:
        """Returns the sources of each object, and for ONNX Runtime's own objects the file that lists their symbols."""
        taken = [e for e in self._sources if self._compiling.name(e) not in self._libraries[library_of(e)].left_out]
        compiling, holds = self._compiling.edges(taken)
        objects: dict[str, str | None] = {edge.output: None for edge in self._sources}
        objects |= {source.output: output for output, sources in holds.items() for source in sources}
        untimed = {output for output, sources in holds.items() if self._compiling.is_untimed(sources[0])}
        # CMake must not write its own file again.
        others = [edge for edge in self._configured if not edge.compiles and edge.rule != "RERUN_CMAKE"]
        extra_inputs = {name: [edge.output, script] for name, (edge, script) in stand_in_edges.items()}
        linking = link_edges(others, objects, untimed, extra_inputs)
        self.edges = [*compiling, *(edge for edge, _ in stand_in_edges.values()), *linking]
        own = [output for output in self._linked_objects(holds) if holds[output][0].target.startswith("onnxruntime")]
        listings = {output: f"{output}.symbols" for output in own}
        listing = [Edge([name], "SYMBOLS", [output]) for output, name in listings.items()]
        goal = Edge([GOAL], "phony", [*listings.values(), *(self._linked_objects(holds) if stand_in_edges else ())])
        self._folder.write(self._statements, [*self.edges, *listing, goal])
        return holds, listings

    def _linked_objects(self, holds: dict[str, list[Edge]]) -> list[str]:
        """The objects that the target `all` depends on. CMake describes many more."""
        makers = {output: edge for edge in self.edges for output in edge.outputs}
        needed, waiting = {"all"}, ["all"]
        while waiting:
            if edge := makers.get(waiting.pop()):
                new = {*edge.inputs, *edge.implicit, *edge.order_only} - needed
                needed |= new
                waiting += new
        return [output for output in holds if output in needed]

    def _simplify_failed(self, failure: StepFailed, holds: dict[str, list[Edge]]) -> bool:
        """Have what failed compiled more plainly. Returns whether that changed something for every failure."""
        log = self._folder.shell.log
        if diagnose(log, failure.offset, failure.status, self._folder.source).transient:
            return False
        with log.open(errors="replace") as file:
            file.seek(failure.offset)
            failed = re.findall(
                r"(?ms)^FAILED: (?:\[code=\d+\] )?(.+?) ?\n.*?\n(.*?)(?=^\[\d+/\d+\] |^FAILED: |\Z)", file.read()
            )
        changed = []
        for output, printed in failed:
            if output.endswith(".gch"):
                self._compiling.plain.add(Path(output).stem)
                changed.append(True)
            else:
                changed.append(output in holds and self._compiling.learn_from(holds[output], printed))
        return bool(changed) and all(changed)

    def _text(self, edge: Edge) -> str:
        """Empty for a generated file, so that it is treated alike before and after it exists."""
        return "" if edge.inputs[0] in self._generated else self._read(str(self._folder.path / edge.inputs[0]))

    def _read_file(self, path: str) -> str:
        file = self._folder.source / path
        return file.read_text(errors="replace") if file.exists() else ""
