"""Says how each source file of a lean build is compiled: joined with others, with a precompiled header, or as it is."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ort_builds.cache.entries import fingerprint
from ort_builds.source.lean import joining
from ort_builds.source.lean.kernels import is_bridge
from ort_builds.source.steps.ninja import BuildFolder, Edge, shell_word
from ort_common.devices import DEVICES

FOLDER = "lean"
UNTIMED_FLAGS = "-O0 -w"
MOST_FAILURES = 2
_CORE = ("core/framework/op_kernel.h", "core/framework/tensorprotoutils.h", "core/graph/graph_viewer.h")
_HEADERS = {
    "onnxruntime_framework": (*_CORE, "core/framework/execution_provider.h"),
    "onnxruntime_providers": (*_CORE, "core/util/math_cpuonly.h", "core/platform/threadpool.h"),
    **{device.target: device.build.common_headers for device in DEVICES.values() if device.build.common_headers},
}
"""By target: what most of its files include."""
_BORROWS_FROM = {"onnxruntime_session": "onnxruntime_framework", "onnxruntime_pybind11_state": "onnxruntime_framework"}
"""Small targets use another's precompiled header. Where its flags do not fit, GCC reads the header's text."""


@dataclass
class Compiling:
    folder: BuildFolder
    text: Callable[[Edge], str]
    is_untimed: Callable[[Edge], bool]
    alone: set[str] = field(default_factory=set)
    """Sources that failed beside others."""
    plain: set[str] = field(default_factory=set)
    """Sources that failed alone too, and get the command that CMake gave them."""
    _failures: Counter[str] = field(default_factory=Counter)

    def name(self, edge: Edge) -> str:
        """The same in every checkout."""
        path = edge.inputs[0]
        return self.folder.in_repository(path) or path.removeprefix(f"{self.folder.path}/")

    def edges(self, sources: Sequence[Edge]) -> tuple[list[Edge], dict[str, list[Edge]]]:
        """The edges that compile `sources`, and for each of their outputs the sources that it stands for."""
        made: dict[str, Edge] = {}
        holds: dict[str, list[Edge]] = {}
        to_join: dict[tuple[str, ...], dict[str, Edge]] = defaultdict(dict)

        def add(edge: Edge, *members: Edge) -> None:
            made[edge.output], holds[edge.output] = edge, list(members)

        for source in sources:
            name = self.name(source)
            if not source.rule.startswith("CXX"):
                add(source, source)
            elif self.is_untimed(source):
                flags = (source.variables["FLAGS"], source.variables.get("DEFINES", ""))
                to_join[source.target, *flags][name] = source
            elif name not in self.plain and (header := self._header(source, sources)):
                made[header.output] = header
                edge = _with_flags(source, f"-fpch-preprocess -include {header.inputs[0]}")
                add(replace(edge, implicit=[*edge.implicit, header.output]), source)
            else:
                add(source, source)
        for (target, *settings), alike in to_join.items():
            for number, names in joining.groups({name: self.text(edge) for name, edge in alike.items()}).items():
                # What only a bridge uses is left out, so its symbols must be told from the others'.
                apart = {name for name in names if is_bridge(name) or not self._can_join(name, alike[name])}
                for name in apart:
                    add(alike[name] if name in self.plain else _with_flags(alike[name], UNTIMED_FLAGS), alike[name])
                if members := [alike[name] for name in names if name not in apart]:
                    add(self._joined(f"{target}-{self._short(settings)}-{number}", members), *members)
        return list(made.values()), holds

    def learn_from(self, members: list[Edge], printed: str) -> bool:
        """Compile these more plainly next time. False if they already failed with the command that CMake gave them."""
        names = {self.name(edge) for edge in members}
        if len(names) > 1:
            errors = "\n".join(re.findall(r"(?m)^.*error.*$", printed))
            in_errors = {name for name in names if f"{name}:" in errors}
            mentioned = {name for name in names if f"{name}:" in printed}
            # After a few tries, the rest cost less alone than another failure would.
            self._failures.update(names)
            is_hopeless = max(self._failures[name] for name in names) > MOST_FAILURES
            self.alone |= names if is_hopeless else in_errors or mentioned or names
            return True
        is_new = members[0].rule.startswith("CXX") and not names <= self.plain
        self.plain |= names
        return is_new

    def _can_join(self, name: str, source: Edge) -> bool:
        return name not in self.alone and name not in self.plain and not joining.depends_on_macros(self.text(source))

    def _joined(self, name: str, members: list[Edge]) -> Edge:
        path = self.write(
            f"{name}.cc", "".join(joining.include(self._relative(edge), self.text(edge)) for edge in members)
        )
        edge = _with_flags(compile_like(members[0], path, f"{path}.o"), UNTIMED_FLAGS)
        # Some of the members are generated.
        return replace(edge, implicit=[member.inputs[0] for member in members])

    def _header(self, source: Edge, sources: Sequence[Edge]) -> Edge | None:
        target = _BORROWS_FROM.get(source.target, source.target)
        if target not in _HEADERS or f"{target}.h" in self.plain or joining.depends_on_macros(self.text(source)):
            return None
        text = "".join(f'#if __has_include("{h}")\n#include "{h}"\n#endif\n' for h in _HEADERS[target])
        path = self.write(f"{target}.h", text)
        model = next(edge for edge in sources if edge.target == target and edge.rule.startswith("CXX"))
        return _with_flags(compile_like(model, path, f"{path}.gch"), "-x c++-header")

    def write(self, name: str, text: str) -> str:
        """Returns its path from the build folder. An unchanged file keeps its time, so Ninja leaves it alone."""
        path = self.folder.path / FOLDER / name
        path.parent.mkdir(exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        return f"{FOLDER}/{name}"

    def _relative(self, edge: Edge) -> str:
        return os.path.relpath(Path(self.folder.path, edge.inputs[0]), self.folder.path / FOLDER)

    def _short(self, flags: Iterable[str]) -> str:
        return fingerprint([text.replace(str(self.folder.source.parent), "") for text in flags])[:6]


def compile_like(model: Edge, source: str, output: str) -> Edge:
    variables = model.variables | {"DEP_FILE": shell_word(f"{output}.d"), "OBJECT_FILE_DIR": FOLDER}
    return replace(model, outputs=[output], inputs=[source], implicit=[], variables=variables)


def _with_flags(edge: Edge, flags: str) -> Edge:
    return replace(edge, variables=edge.variables | {"FLAGS": f"{edge.variables['FLAGS']} {flags}"})
