"""The C++ source at the two ends of a path, and the part of it that one operator's kernel runs."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from ort_bisect.suspects.definitions import definitions
from ort_bisect.suspects.operators import is_kernel_file, is_named_after, is_of_family, path_stem, plain

INCLUDE_DEPTH = 3
MOST_INCLUDERS = 15
"""Outside the kernels' folders, a header that more files include says nothing of any one operator."""
MOST_USERS = 12
"""A definition that more others name is a helper of many kernels."""
_INCLUDE = re.compile(r'#include "([^"]+)"')
_IDENTIFIER = re.compile(r"(?<![\w.])(?<!->)(?<!std::)[A-Za-z_]\w+")


class Source:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts

    def holding(self, word: str, folder: str = "") -> dict[str, str]:
        """The text of the files that hold the word, and have `folder` in their path."""
        return {path: text for path, text in self.texts.items() if word and folder in path and word in text}

    def with_helpers(self, paths: Collection[str]) -> set[str]:
        """These files, the headers that they include, and the files that implement those."""
        found = set(paths)
        for _ in range(INCLUDE_DEPTH):
            headers = {header for path in found for header in self._includes.get(path, ())}
            for header in (each for each in headers if is_kernel_file(each) or self._includers[each] <= MOST_INCLUDERS):
                found.update(self._by_stem[posixpath.splitext(header)[0]])
        return found

    @cached_property
    def _includes(self) -> dict[str, set[str]]:
        def resolved(path: str, header: str) -> Iterator[str]:
            folders = posixpath.dirname(path), "onnxruntime", "include/onnxruntime"
            return (found for folder in folders if (found := f"{folder}/{header}") in self.texts)

        return {
            path: {found for header in _INCLUDE.findall(text) for found in resolved(path, header)}
            for path, text in self.texts.items()
        }

    @cached_property
    def _includers(self) -> Counter[str]:
        return Counter(header for headers in self._includes.values() for header in headers)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        for path in self.texts:
            by_stem[posixpath.splitext(path)[0]].append(path)
        return by_stem


class KernelSource:
    """The definitions that an operator's registration names, those that these name, and so on."""

    def __init__(self, operator: str, source: Source) -> None:
        self._operator, self._source = operator, source
        self._registration = re.compile(rf"\b[A-Z][A-Z0-9_]{{3,}}\(\s*{re.escape(operator)}\s*[,)]")
        holders = source.holding(operator).items()
        self._stems = {path_stem(path) for path, text in holders if is_kernel_file(path) and self._registers(text)}
        self._files = {path for path in source.texts if self.is_own(path)}
        self._codes: dict[str, dict[str, str]] = defaultdict(lambda: defaultdict(str))
        """By name and file."""
        roots = self._read()
        uses = {name: self._used_by(name) for name in self._codes}
        users = Counter(used for name in uses for used in uses[name] - {name})
        specific = {name for name in uses if users[name] <= MOST_USERS or self._is_dedicated(name)}
        self.own = self._located(_closure(roots, uses, specific), self._files)
        """The files and names of what it runs in its own files, without the helpers that many kernels there use."""
        self.shared = self._located(_closure(roots, uses, uses), source.texts) - self.own

    def is_own(self, path: str) -> bool:
        is_registering = is_kernel_file(path) and path_stem(path) in self._stems
        return is_registering or is_named_after(self._operator, path) or is_of_family(self._operator, path)

    def code(self, located: Collection[tuple[str, str]]) -> str:
        return "".join(self._codes[name][path] for path, name in located)

    def library_files(self) -> set[str]:
        """The files of the maths library that define a function which its own code calls."""
        called = set(re.findall(r"\bMlas\w+", self.code(self.own)))
        defining = (self._source.holding(f"\n{name}(", "/mlas/lib/") for name in called)
        # Which of several overloads it calls cannot be told.
        return {path for paths in defining if len(paths) == 1 for path in paths}

    def _registers(self, code: str) -> bool:
        return bool(self._registration.search(code))

    def _read(self) -> set[str]:
        """Gathers the definitions, and returns the names that the kernel starts from."""
        registrations = ""
        for path in self._source.with_helpers(self._files):
            for name, code in definitions(self._source.texts[path]):
                if not is_macro_call(name, code):
                    self._codes[name][path] += code
                elif path in self._files and self._registers(code):
                    registrations += code
        return self._named_in(registrations) | {name for name in self._codes if plain(name) == plain(self._operator)}

    def _named_in(self, code: str) -> set[str]:
        return self._codes.keys() & _IDENTIFIER.findall(code)

    def _used_by(self, name: str) -> set[str]:
        """Code outside the kernels' folders calls no kernel, though its methods may be called like one."""
        used = self._named_in("".join(self._codes[name].values()))
        if any(map(is_kernel_file, self._codes[name])):
            return used
        return {each for each in used if not any(map(is_kernel_file, self._codes[each]))}

    def _is_dedicated(self, name: str) -> bool:
        return any(is_named_after(self._operator, path) for path in self._codes[name])

    def _located(self, names: set[str], files: Collection[str]) -> set[tuple[str, str]]:
        return {(path, name) for name in names for path in self._codes[name] if path in files}


def _closure(roots: set[str], uses: Mapping[str, set[str]], allowed: Collection[str]) -> set[str]:
    reached, waiting = set(roots), list(roots)
    while waiting:
        new = {name for name in uses[waiting.pop()] - reached if name in allowed}
        reached |= new
        waiting += new
    return reached


def is_macro_call(name: str, code: str) -> bool:
    """At the top level, such a call registers kernels or stamps them out."""
    return name.isupper() and "_" in name and code.startswith(name)
