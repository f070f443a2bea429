"""Replays the paths that upstream's commits changed as edits to Debian's source, and plants three slowdowns in them."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from debian_source import git

FIRST_RELEASE, SECOND_RELEASE = "1.21.8", "1.21.9"
"""Numbers that no index has."""
SPIN = "for (volatile int spin = 0; spin < {};) spin = spin + 1;"


@dataclass(frozen=True)
class Culprit:
    file: str
    after: str
    planted: str
    """Code that goes after that text."""

    def apply(self, text: str) -> str:
        assert self.after in text
        return text.replace(self.after, f"{self.after}\n  {self.planted}", 1)


CULPRITS = {
    "kernel": Culprit(
        "onnxruntime/core/providers/cpu/tensor/upsample.cc",
        "Tensor* Y = context->Output(0, output_dims);",
        SPIN.format("4 * Y->Shape().Size()"),
    ),
    "optimiser": Culprit(
        "onnxruntime/core/optimizer/nchwc_transformer.cc",
        "NchwcTransformerImpl impl(graph);",
        "if (graph_level == 0) return Status::OK();",
    ),
    "executor": Culprit(
        "onnxruntime/core/framework/sequential_executor.cc",
        "auto* p_kernel = ctx.GetSessionState().GetKernel(idx);",
        SPIN.format(4000),
    ),
}


def replay(repo: Path, upstream: Path, good: str, bad: str) -> None:
    """Tags the ends as releases, each culprit by its name, and as `culprits` a commit that has only the three."""
    changes = _changed_paths(upstream, good, bad)
    places = {name: _place(changes, culprit.file) for name, culprit in CULPRITS.items()}
    git(repo, "checkout", "--quiet", "--force", "--detach", "debian")
    for culprit in CULPRITS.values():
        (repo / culprit.file).write_text(culprit.apply((repo / culprit.file).read_text()))
    git(repo, "commit", "--quiet", "--all", "--message=Only the culprits")
    git(repo, "tag", "culprits")
    git(repo, "checkout", "--quiet", "--force", "-B", "replayed", "debian")
    git(repo, "tag", f"v{FIRST_RELEASE}")
    for number, paths in enumerate(changes):
        files = _edit_all(repo, paths, number)
        planted = [name for name, place in places.items() if place == number]
        for culprit in map(CULPRITS.get, planted):
            files.append(repo / culprit.file)
            files[-1].write_text(culprit.apply(files[-1].read_text()))
        git(repo, "commit", "--quiet", "--allow-empty", f"--message=Change {number}", "--only", "--", *map(str, files))
        for name in planted:
            git(repo, "tag", name)
    git(repo, "tag", f"v{SECOND_RELEASE}")


def replay_one(repo: Path, paths: list[str], tag: str) -> None:
    """One commit's edits, on top of `culprits`."""
    git(repo, "checkout", "--quiet", "--force", "--detach", "culprits")
    _edit_all(repo, paths, 0)
    git(repo, "commit", "--quiet", "--all", "--message=One change")
    git(repo, "tag", tag)


def _edit_all(repo: Path, paths: list[str], number: int) -> list[Path]:
    files = [repo / path for path in paths if (repo / path).is_file()]
    for file in files:
        with file.open("a") as text:
            text.write(_edit(file, number))
    return files


def _changed_paths(upstream: Path, good: str, bad: str) -> list[list[str]]:
    command = [
        "git",
        "-C",
        upstream,
        "log",
        "--reverse",
        "--first-parent",
        "--format=%x00",
        "--name-only",
        f"{good}..{bad}",
    ]
    return [entry.strip().splitlines() for entry in subprocess.check_output(command, text=True).split("\0")[1:]]


def _place(changes: list[list[str]], file: str) -> int:
    """The middle one of the commits that change the file, or else of those that change its folder."""
    numbers = [number for number, paths in enumerate(changes) if file in paths]
    folder = file.rpartition("/")[0]
    numbers = numbers or [number for number, paths in enumerate(changes) if any(p.startswith(folder) for p in paths)]
    return numbers[len(numbers) // 2]


def _edit(file: Path, number: int) -> str:
    """Something that changes the preprocessed source, and nothing that runs."""
    if (
        file.suffix in (".h", ".hpp", ".cuh", ".c", ".cc", ".cpp", ".cu")
        and "amd64" not in file.parts
        and "x86_64" not in file.parts
    ):
        return f"\ntypedef int change_{number};\n"
    if file.suffix in (".py", ".cmake", ".yml", ".sh") or file.name in ("CMakeLists.txt", "deps.txt"):
        return f"\n# change {number}\n"
    return "" if file.suffix in ("", ".txt", ".patch") else "\n"
