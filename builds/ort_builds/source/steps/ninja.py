"""Reads and rewrites the `build.ninja` that CMake made, and reads what Ninja recorded."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ort_builds.index.build_inputs import SOURCES, Inputs, Unit
from ort_builds.source.steps.shell import Shell

_WORD = re.compile(r"(?:\$.|[^\s$])+")
_HEADING = re.compile(r"build ((?:\$.|[^:$])*): *(\S+)(.*)")


@dataclass
class Edge:
    """Paths are plain, and variables are in Ninja's own spelling."""

    outputs: list[str]
    rule: str
    inputs: list[str]
    implicit: list[str] = field(default_factory=list)
    order_only: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def output(self) -> str:
        return self.outputs[0]

    @property
    def compiles(self) -> bool:
        return "_COMPILER__" in self.rule

    @property
    def target(self) -> str:
        """CMake's name for the library or program that it belongs to."""
        return self.variables.get("OBJECT_DIR", "").rpartition("/")[2].removesuffix(".dir")

    def __str__(self) -> str:
        def words(paths: list[str], before: str = "") -> list[str]:
            return [before, *(path if path == "|" else escape(path) for path in paths)] if paths else []

        after = [self.rule, *words(self.inputs), *words(self.implicit, "|"), *words(self.order_only, "||")]
        variables = "".join(f"  {name} = {value}\n" for name, value in self.variables.items())
        return f"build{' '.join(words(self.outputs))}: {' '.join(after)}\n{variables}"


@dataclass(frozen=True)
class BuildFolder:
    path: Path
    source: Path
    shell: Shell

    def read(self) -> tuple[list[str], list[Edge]]:
        """The statements that are not edges, and the edges."""
        statements: list[str] = []
        edges: list[Edge] = []
        for statement in re.findall(r"(?m)^[^\s#].*(?:\n +\S.*)*", self._text("build.ninja")):
            heading, *variables = statement.split("\n")
            if found := _HEADING.fullmatch(heading):
                inputs, _, order_only = found[3].partition("||")
                inputs, _, implicit = inputs.partition(" | ")
                named = {name: value for name, _, value in (line.lstrip().partition(" = ") for line in variables)}
                edges.append(
                    Edge(_paths(found[1]), found[2], _paths(inputs), _paths(implicit), _paths(order_only), named)
                )
            else:
                statements.append(statement)
        return statements, edges

    def write(self, statements: list[str], edges: list[Edge]) -> None:
        first = [statement for statement in statements if not statement.startswith("default ")]
        last = [statement for statement in statements if statement.startswith("default ")]
        (self.path / "build.ninja").write_text(
            "\n".join([*first, *map(str, edges), *last, ""]), errors="surrogateescape"
        )

    def ninja(self, *arguments: str) -> None:
        self.shell.run(["ninja", *arguments], self.path)

    def setting(self, name: str) -> str:
        found = re.search(rf"(?m)^{name}:\w+=(.*)", self._text("CMakeCache.txt"))
        return found[1] if found else ""

    def files_read(self) -> dict[str, set[str]]:
        """By object file: the repository's files that the compiler read for it."""
        self.shell.run(["sh", "-c", "ninja -t deps > files-read.txt"], self.path)
        read: dict[str, set[str]] = {}
        for entry in self._text("files-read.txt").split("\n\n"):
            heading, *lines = entry.split("\n    ")
            if "(VALID)" in heading:
                read[heading.partition(": #deps")[0]] = set(filter(None, map(self.in_repository, lines)))
        return read

    def inputs(self, as_configured: list[Edge], as_built: list[Edge]) -> Inputs | None:
        """The files that the build read. None if none is the repository's, as when the compiler saw other paths."""
        read, seconds = self.files_read(), dict(self._seconds())
        for edge in as_built:
            if edge.compiles and edge.output in seconds:
                read.setdefault(edge.output, set()).update(filter(None, map(self.in_repository, edge.inputs)))
                # The compiler does not list what it took from a precompiled header.
                read[edge.output].update(*(read.get(header, ()) for header in edge.implicit))
        if not any(read.values()):
            return None
        by_cmake = {self.in_repository(path) for e in as_configured if e.rule == "RERUN_CMAKE" for path in e.implicit}
        files = sorted(set().union(*read.values(), filter(None, by_cmake)))
        positions = {path: position for position, path in enumerate(files)}
        units = {
            self._unit_name(name): Unit(seconds.get(name, 0), sorted(positions[path] for path in paths))
            for name, paths in read.items()
        }
        folders = {os.path.dirname(path) for path in files if path.endswith(SOURCES)}  # noqa: PTH120
        return Inputs(
            files, units, sorted(folder for folder in folders if self._sources_in(folder) <= positions.keys())
        )

    def _sources_in(self, folder: str) -> set[str]:
        return {f"{folder}/{path.name}" for path in (self.source / folder).iterdir() if path.suffix in SOURCES}

    def in_repository(self, path: str) -> str | None:
        return _inside(self.source, self.path, path)

    def _unit_name(self, output: str) -> str:
        """An object's name without the checkout's path, which CMake puts into it."""
        return output.replace(str(self.source).replace(" ", "_"), "")

    def _seconds(self) -> Iterator[tuple[str, float]]:
        for line in self._text(".ninja_log").splitlines()[1:]:
            start, end, _, output, _ = line.split("\t")
            yield output, (int(end) - int(start)) / 1000

    def _text(self, name: str) -> str:
        return (self.path / name).read_text(errors="surrogateescape")


@cache
def escape(path: str) -> str:
    return re.sub(r"\$(?!\{cmake_ninja_workdir\})|[ :]", r"$\g<0>", path)


@cache
def _inside(root: Path, start: Path, path: str) -> str | None:
    whole = os.path.normpath(start / path.strip())
    return whole.removeprefix(f"{root}/") if whole.startswith(f"{root}/") else None


def shell_word(path: str | Path) -> str:
    """The path, quoted for a variable that goes into a command."""
    return shlex.quote(str(path)).replace("$", "$$")


def _paths(text: str) -> list[str]:
    return [re.sub(r"\$([ :$])", r"\1", word) if "$" in word else word for word in _WORD.findall(text)]
