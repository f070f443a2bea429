"""The lines of code that each step of a path changes, and whether those changes survive to its end.

Comments, includes and reformatting are no changes. A line that one step adds and another removes does not survive,
nor does one that is removed and comes back. So a commit that both releases hold, or that is reverted, leaves nothing.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ort_bisect.suspects.definitions import defined_name, starts_definition
from ort_builds.history.contents import Hunk

C_FAMILY = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".inc")
_C_NOISE = re.compile(
    r"""
      (?<!:)//.* | /\*.*?(\*/|$) | ^\s*\*(\s.*|/|$)
    | ^\s*\#\s*(include|endif|else|pragma\ (once|warning|GCC\ diag)).*
    | ^(using\ .*;|namespace\ .*) | ^\s*(public|protected|private): | (?<=[>.])template\s
    """,
    re.VERBOSE,
)
_SCRIPT_NOISE = re.compile(r"^\s*(#|;|//).*")
_REVISION = re.compile(r"(?:Subproject commit |/archive/(?:refs/tags/)?)([\w.-]+?)(?:\.zip|\.tar|/|$)")
_CONDITION = re.compile(r"\s*#\s*(if|elif|else|endif)")


class Fate(Enum):
    SURVIVES = auto()
    MOVED = auto()
    """The same step has the line on both sides."""
    REWRITTEN = auto()
    """A later step puts new code in its place, which may do the same."""
    UNDONE = auto()


@dataclass(eq=False)
class Line:
    path: str
    scope: str
    """The first line of the definition that holds it."""
    text: str
    is_added: bool
    hunk: Hunk | None = None
    statement: str = ""
    """The line that starts its statement, as it is indented."""
    key: str = ""
    """Equal for lines that say the same."""
    condition: str = ""
    """The `#if` of its hunk that it stands under."""
    fate: Fate = Fate.SURVIVES
    is_reordered: bool = False
    """Whether it is moved within a definition that stays. That can change what the code does, or how fast."""
    opposed_at: int | None = None
    """The step, earlier or later, that makes the opposite change."""

    @property
    def identity(self) -> tuple[str, str, str]:
        """Kernels in one file have many lines in common, so its definition is a part of this."""
        return self.path, defined_name(self.scope), self.key

    @property
    def is_inside_old_definition(self) -> bool:
        return bool(self.scope and self.hunk and self.scope == self.hunk.heading)

    @property
    def depth(self) -> int:
        return len(self.statement) - len(self.statement.lstrip())

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]


def pinned_revision(text: str) -> str | None:
    """The version of a dependency that the line names, as a submodule or in an archive's URL."""
    found = _REVISION.search(text)
    return found[1] if found else None


def changed_lines(steps: Sequence[Sequence[Hunk]]) -> list[list[Line]]:
    """Those of each step."""
    standing: dict[tuple[object, bool], list[tuple[int, Line]]] = defaultdict(list)
    by_step = []
    for step, hunks in enumerate(steps):
        by_hunk = [_code_lines(hunk) for hunk in hunks]
        lines = [line for each in by_hunk for line in each]
        _mark_moved(lines)
        for each in by_hunk:
            opposed = []
            for line in (line for line in each if line.fate == Fate.SURVIVES):
                if earlier := standing[line.identity, not line.is_added]:
                    line.opposed_at, other = earlier.pop()
                    other.opposed_at, other.fate, line.fate = step, Fate.UNDONE, Fate.UNDONE
                    opposed.append(other)
            if any(line.is_added and line.fate == Fate.SURVIVES for line in each):
                for other in (other for other in opposed if other.is_added):
                    other.fate = Fate.REWRITTEN
        for line in (line for line in lines if line.fate == Fate.SURVIVES):
            standing[line.identity, line.is_added].append((step, line))
        by_step.append(lines)
    return by_step


def _mark_moved(lines: Sequence[Line]) -> None:
    removed = defaultdict(list)
    for line in (line for line in lines if not line.is_added):
        removed[line.key].append(line)
    for line in (line for line in lines if line.is_added):
        if removed[line.key]:
            other = removed[line.key].pop()
            line.fate = other.fate = Fate.MOVED
            stays_inside = line.is_inside_old_definition and other.is_inside_old_definition
            line.is_reordered = stays_inside and line.identity == other.identity


def _code_lines(hunk: Hunk) -> list[Line]:
    """Without the lines whose code the other side has too, however it is wrapped there."""
    removed, added = list(_side(hunk, is_added=False)), list(_side(hunk, is_added=True))
    before, after = ("".join(line.key for line in side) for side in (removed, added))
    if before == after:
        return []
    changed = [line for line in removed if line.key not in after] + [line for line in added if line.key not in before]
    # If none is left, the lines changed their order.
    return [line for line in changed or removed + added if re.search(r"\w", line.key)]


def _side(hunk: Hunk, *, is_added: bool) -> Iterator[Line]:
    is_c = hunk.path.endswith(C_FAMILY)
    scope, condition, statement = hunk.heading if is_c else "", "", ""
    for text in hunk.added if is_added else hunk.removed:
        code = (_C_NOISE if is_c else _SCRIPT_NOISE).sub("", text)
        if is_c and starts_definition(code):
            scope = code
        if directive := _CONDITION.match(text):
            condition = text if directive[1] in ("if", "elif") else ""
        statement = statement or code.rstrip()
        if key := (not is_c and pinned_revision(code)) or "".join(code.split()):
            yield Line(hunk.path, scope, text.strip(), is_added, hunk, statement, key, condition)
        if not (is_c and code.rstrip().endswith((",", "(", "&&", "||", "=", "<<", '"'))):
            statement = ""
