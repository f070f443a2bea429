"""What a list of packages becomes: requirements that uv can install."""

import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ort_common.sentences import NOTHING, Sentence, joined, say

WITHOUT_PROJECT = say("The project itself cannot be installed, so only its dependencies are.")


@dataclass(frozen=True)
class Requirements:
    folder: Path
    """What relative paths start from."""
    lines: tuple[str, ...] = ()
    """As in a requirements file."""
    file: Path | None = None
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    is_complete: bool = False
    """Whether the dependencies are listed too."""
    caveat: Sentence = NOTHING
    """What to tell the user if this reading is the one that is installed."""


@dataclass(frozen=True)
class PackageList:
    readings: list[Requirements]
    """The best first. A later one serves where the earlier cannot be installed."""
    pythons: SpecifierSet = field(default_factory=SpecifierSet)


def with_project(readings: list[Requirements]) -> list[Requirements]:
    """Each reading with the project itself, so that programs can import it, and then without, in case it fails."""
    file = readings[0].folder / "pyproject.toml"
    table = read_toml(file) if file.is_file() else {}
    tools = table.get("tool", {})
    is_package = tools.get("uv", {}).get("package", "build-system" in table)
    if not (is_package and tools.get("poetry", {}).get("package-mode", True)):
        return readings
    return [
        *(replace(each, lines=(*each.lines, "-e .")) for each in readings),
        *(replace(each, caveat=joined([WITHOUT_PROJECT, each.caveat])) for each in readings),
    ]


def read_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8-sig"))


def allowed_pythons(text: str) -> SpecifierSet:
    """Also reads Poetry's `^3.10`, `~3.10` and `3.10`. Its alternatives, with `||`, set no limit here."""
    text = re.sub(r"^~?(\d+\.\d+)(\.[\d*]+)?$", r"==\1.*", text.replace("^", ">="))
    try:
        return SpecifierSet(text)
    except InvalidSpecifier:
        return SpecifierSet()


def from_vcs(name: str, vcs: str, url: str, commit: str, subdirectory: str | None) -> str:
    return f"{name} @ {vcs}+{url}@{commit}" + (f"#subdirectory={subdirectory}" if subdirectory else "")
