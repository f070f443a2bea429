"""How a wheel was compiled. Each of these can change its speed while the source stays the same."""

import mmap
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.version import Version

from ort_builds.errors import BadCandidate
from ort_common.devices import Device

NO_ASSERTIONS, OLD_GLIBC = "no-assertions", "old-glibc"
FIRST_GLIBC_WITH_DIRECT_MATHS = 27
_ASSERTION = b"__n < this->size()"
"""The check in `std::vector::operator[]`, as it is printed when it fails."""
_NEAR_BYTES = 2**16


@dataclass(frozen=True)
class Compilation:
    gcc: int
    """The major version."""
    assertions: bool = True
    """Whether libstdc++ checks bounds, as it does with `_GLIBCXX_ASSERTIONS`."""
    old_glibc: bool = False
    """Whether it was linked against a glibc before 2.27. It then calls pow, exp and log through slower wrappers."""

    @classmethod
    def parse(cls, text: str) -> "Compilation":
        """The value of `--gcc`, which is what `str` gives."""
        gcc, *words = (word.strip() for word in text.split(","))
        if not re.fullmatch(r"[1-9][0-9]?", gcc) or set(words) - {NO_ASSERTIONS, OLD_GLIBC}:
            raise BadCandidate(
                f"'{text}' is not a value of --gcc. Give a major version such as 14, "
                f"and after commas {NO_ASSERTIONS} or {OLD_GLIBC} if you want them."
            )
        return cls(int(gcc), NO_ASSERTIONS not in words, OLD_GLIBC in words)

    def __str__(self) -> str:
        words = [str(self.gcc)]
        if not self.assertions:
            words.append(NO_ASSERTIONS)
        if self.old_glibc:
            words.append(OLD_GLIBC)
        return ",".join(words)


_OFFICIAL_CPU_SINCE = {
    "1.12": Compilation(7, assertions=False),
    "1.13": Compilation(7),
    "1.15": Compilation(11, old_glibc=True),
    "1.17": Compilation(12),
    "1.21": Compilation(14),
}
_OFFICIAL_GPU_SINCE = {
    "1.12": Compilation(10, old_glibc=True),
    "1.13": Compilation(11, old_glibc=True),
    "1.17": Compilation(8),
    "1.18": Compilation(11),
    "1.20": Compilation(12),
    "1.24": Compilation(14),
}


def official_compilation(version: Version, device: Device) -> Compilation | None:
    """That of the release's official wheels, for a search that has no wheel to read."""
    table = _OFFICIAL_GPU_SINCE if device.needs_cuda else _OFFICIAL_CPU_SINCE
    return next((table[since] for since in reversed(table) if version >= Version(since)), None)


@cache
def read_compilation(library: Path) -> Compilation | None:
    """What a shared library says of itself. None if it does not say, or was not compiled by GCC."""
    try:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            compilers = _around(content, content.rfind(b"GCC: ("))
            versions = _around(content, content.find(b"GLIBC_2."))
            has_assertions = content.rfind(_ASSERTION) >= 0
    except (OSError, ValueError):
        return None
    # The compiler's own start-up code is linked first. Parts of the C library, from another GCC, come later.
    gcc = re.search(rb"GCC: \(.*?\) (\d+)\.", compilers)
    if not gcc or b"clang version" in compilers:
        return None
    newest_glibc = max(map(int, re.findall(rb"GLIBC_2\.(\d+)", versions)), default=0)
    return Compilation(int(gcc[1]), has_assertions, newest_glibc < FIRST_GLIBC_WITH_DIRECT_MATHS)


def _around(content: mmap.mmap, position: int) -> bytes:
    """The linker keeps texts of one sort together, so the others are near the one that was found."""
    return content[max(0, position - _NEAR_BYTES) : position + _NEAR_BYTES] if position >= 0 else b""
