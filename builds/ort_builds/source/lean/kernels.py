"""Finds the kernel files that a workload needs, by following the symbols that the compiled files leave undefined."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath

from ort_common.devices import DEVICES

_FOLDERS = "|".join(device.folder for device in DEVICES.values() if device.build.has_kernels)
_KERNEL_FILE = re.compile(rf"onnxruntime/(contrib_ops/({_FOLDERS})/|core/providers/({_FOLDERS})/(.*/|.*\.cu$))")
_LISTS_KERNELS = "BuildKernelCreateInfo<void>"
_REGISTRATION = re.compile(r"21BuildKernelCreateInfoI.*?k[A-Za-z]+ExecutionProvider_(\w+?)_k[A-Z]\w*?Domain")
_LISTED_SYMBOL = re.compile(r"(?m)^(_Z\d\S*|_Z\S*?11onnxruntime\S*) (\w)")
"""In ONNX Runtime's namespace, or in none, as some of its CUDA helpers are."""
EMPTY_REGISTRATION = "21BuildKernelCreateInfoIvE"
_BRIDGES = ("cpu_provider_shared.cc", "provider_bridge_ort.cc", "provider_bridge_provider.cc")
"""These offer much of the CPU's kernels to other providers, whether or not any calls them."""


def is_optional(path: str | None, text: Callable[[], str]) -> bool:
    return bool(path and _KERNEL_FILE.match(path)) and _LISTS_KERNELS not in text()


def registered_operator(symbol: str) -> str | None:
    found = _REGISTRATION.search(symbol)
    return found[1] if found else None


def names(symbol: str) -> tuple[str, ...]:
    """Its namespaces, classes and own name, which are equal for all instances of one template."""
    return tuple(_scope(symbol)[0])


def is_own(symbol: str) -> bool:
    """Whether it is in ONNX Runtime's namespace. Any other may be a dependency's."""
    return names(symbol)[:1] == ("onnxruntime",)


def is_function(symbol: str) -> bool:
    """A name that ends with its scope, and has no parameters after it, is a variable's."""
    return not symbol.startswith("_ZT") and bool(_scope(symbol)[1].removeprefix("E"))


@dataclass
class LibraryKernels:
    """One linked file's part of the kernels: the main library's, or a provider's."""

    left_out: dict[str, str] = field(default_factory=dict)
    """The text of the kernel files that are not compiled, by path."""
    defined: set[str] = field(default_factory=set)
    users: dict[str, set[str]] = field(default_factory=dict)
    """By symbol: the objects that use it and do not define it."""
    used_by_kernels: set[str] = field(default_factory=set)

    def add(self, name: str, listing: str, *, is_bridge: bool) -> None:
        """`listing` is what `nm -P` says of a compiled object."""
        for symbol, kind in _LISTED_SYMBOL.findall(listing):
            if kind == "U":
                self.users.setdefault(symbol, set()).add(name)
                if not is_bridge:
                    self.used_by_kernels.add(symbol)
            elif kind not in "wv":
                self.defined.add(symbol)

    @property
    def undefined(self) -> set[str]:
        return self.users.keys() - self.defined

    def files_registering(self, operator: str, *, is_missing: bool) -> list[str]:
        """The likeliest of the files that are left. Less likely ones count only if a registration `is_missing`."""
        macro, name = r"\b[A-Z][A-Z\d_]{3,}\(", re.escape(operator)
        less_likely = [rf"{macro}[^()]*\b{name}\b"] if is_missing else []
        for pattern in (rf"{macro}\s*{name}\s*[,)]", *less_likely):
            search = re.compile(pattern).search
            if found := [
                path
                for path, text in self.left_out.items()
                if operator in text and "KERNEL" in text and not path.endswith(".cu") and search(text)
            ]:
                return found
        return []

    def files_defining(self, symbol: str, headers: Mapping[str, str]) -> list[str]:
        """The left-out files that are likeliest to define it. `headers` has the text of those that its users read."""
        *outer, name = _scope(symbol)[0] or [""]
        is_member = bool(outer) and outer[-1][0].isupper()
        own = rf"{outer[-1]}(<[^;{{]*>)?::{name}\b" if is_member else rf"(?<![:.>]){name}\s*(<[^;{{]*>)?\s*(\(|::)"
        defines = re.compile(rf"(?m)^(?![\s/]).*\b{own}|\btemplate\s[^;]*\b{own}").search
        # Macros paste some names together, such as Impl_Add.
        spelling = re.compile(rf"\b{name}\b|\b{name.partition('_')[0]}_##").search
        declared_in = tuple(
            _stem(path) for path, text in headers.items() if name.partition("_")[0] in text and spelling(text)
        )

        def score(path: str, text: str) -> int:
            points = 2 if name in text and defines(text) else 0
            if _stem(path) in declared_in:
                points += 2
            elif _stem(path).startswith(declared_in):
                points += 1
            return points

        scores = {path: score(path, text) for path, text in self.left_out.items()}
        best = max(scores.values(), default=0)
        return [path for path in scores if scores[path] == best] if name and best else []


def operators_of(symbols: Iterable[str]) -> set[str]:
    return set(filter(None, map(registered_operator, symbols)))


def wanted_functions(library: LibraryKernels, asked: Collection[str]) -> set[str]:
    """Undefined symbols, other than registrations, to be found. `asked` may name some that only a bridge uses."""
    used = library.used_by_kernels
    return {
        symbol
        for symbol in library.undefined
        if not registered_operator(symbol) and (symbol in used or symbol in asked or not is_function(symbol))
    }


def is_bridge(path: str) -> bool:
    return path.endswith(_BRIDGES)


@cache
def _stem(path: str) -> str:
    return str(PurePosixPath(path).with_suffix(""))


def _scope(symbol: str) -> tuple[list[str], str]:
    """The names that a mangled symbol starts with, outermost first, and what follows them."""
    rest, found_names = re.sub(r"^_Z(T[VIS]|Thn\d+_)?N?K?", "", symbol), []
    while found := re.match(r"(B?)(\d+)", rest):
        end = found.end() + int(found[2])
        is_abi_tag = bool(found[1])
        if not is_abi_tag:
            found_names.append(rest[found.end() : end])
        rest = rest[end:]
    return found_names, rest
