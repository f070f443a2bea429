"""Runs the transcripts of the README and the manual, and puts what they print in their place.

    python benchmarks/transcripts.py [PAGE...] [--list] [--even-if-busy] [--with FILE...]

A transcript is a `console` block, or a `text` block that follows a block of commands or the words "It prints:". Each
keeps the parts that it shows now, such as the verdict, the table or "Why". One that ends in `...` keeps its number of
lines. A command with no output under it, or only `...`, is run to prepare for the next one.

A transcript stays as it is if the machine was busy, or if it needs a GPU, a repository or a file that is not here.
`--with` gives files and folders that the project lacks, such as smollm2 and libonnxruntime.so.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
LINKED_FOLDERS = (ROOT / "examples", ROOT / "tests")
WIDTH = 120
MORE = "..."
BUSY, PROGRESS = "This machine is busy", "candidates left"

_CONSOLE = re.compile(r"```console\n(.*?)```", re.DOTALL)
_COMMAND_AND_OUTPUT = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_SHELL_THEN_TEXT = re.compile(r"```sh\n([^`]*)```\n\n```text\n(.*?)```", re.DOTALL)
_PRINTED_LATER = re.compile(r"It prints:\n\n```text\n(.*?)```", re.DOTALL)
_FILE = re.compile(r"[\w./-]+\.(onnx|ort|toml|py|js|c|so|go|sh|sqlite|json)|\./[\w./-]+")
_STARTS_OF_PARTS = {
    "checks": r"(speed|load|memory|outputs|failures): ",
    "table": r"\|",
    "why": r"(Why|What else differs)$",
    "remedies": r"What helps$",
    "footer": r"Device ",
}


@dataclass(frozen=True)
class Shown:
    """One command of a transcript, and where the page has its output."""

    command: str
    output: str
    span: tuple[int, int]


class NotUsable(Exception):
    """Says why a run cannot stand in the manual."""


def transcripts(page: str) -> Iterator[list[Shown]]:
    for block in _CONSOLE.finditer(page):
        found = _COMMAND_AND_OUTPUT.finditer(page, *block.span(1))
        yield [Shown(each[1], each[2], each.span(2)) for each in found]
    for pair in _SHELL_THEN_TEXT.finditer(page):
        yield [Shown(pair[1], pair[2], pair.span(2))]
    for block in _PRINTED_LATER.finditer(page):
        *_, command = re.findall(r"^ort-bisect .*", page[: block.start()], re.MULTILINE)
        yield [Shown(command, block[1], block.span(1))]


def obstacle(transcript: list[Shown], linked: list[Path]) -> str:
    """Why it cannot be run from a clone on a CPU, without building ONNX Runtime. Empty if it can."""
    lines = [line for each in transcript for line in each.command.replace("\\\n", "").splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines]
    for words in commands:
        builds = words[:2] == ["ort-bisect", "run"] and "--releases-only" not in words
        if builds or {"make", "--repo", "--device"} & set(words):
            return "it needs a repository or a GPU"
        if words[:2] == ["ort-bisect", "record"]:
            return "it runs on the reader's own ONNX Runtime, and times nothing"
    if any(PROGRESS in each.output for each in transcript):
        return "it shows lines that were picked from the progress"
    names = {path.name for path in linked}
    missing = [word for word in commands[0] if _FILE.fullmatch(word) and Path(word).parts[0] not in names]
    return f"the project has no {missing[0]}" if missing else ""


def parts(output: str) -> Iterator[tuple[str, str]]:
    """Each paragraph with the name of its part."""
    name = ""
    for paragraph in re.split(r"\n\n+", output.strip("\n")):
        first_line = paragraph.partition("\n")[0]
        if started := [part for part, start in _STARTS_OF_PARTS.items() if re.match(start, first_line)]:
            name = started[0]
        elif not (name == "remedies" and first_line.startswith((" ", "- "))):
            name = "notes" if name else "verdict"
        yield name, paragraph


def excerpt(printed: str, shown: str) -> str:
    wanted = {name for name, _ in parts(shown.replace(f"\n{MORE}\n", "\n\n"))}
    kept = "\n\n".join(paragraph for name, paragraph in parts(printed) if name in wanted)
    lines = [part for line in kept.splitlines() for part in _wrapped(line.rstrip())]
    if shown.endswith(f"{MORE}\n") and len(lines) > (most := shown.count("\n") - 1):
        lines = [*lines[:most], MORE]
    return "".join(f"{line}\n" for line in lines)


def _wrapped(line: str) -> list[str]:
    """A pipe gets each sentence on one line. Tables and code stay whole."""
    if len(line) <= WIDTH or line.startswith(("|", "─")) or "  " in line:
        return [line]
    indent = "  " if line.startswith("- ") else ""
    return textwrap.wrap(line, WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def run(shown: Shown, folder: Path, *, even_if_busy: bool) -> str:
    """What the command prints."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = os.environ | {"PATH": path, "ORT_BISECT_DB": "ort-bisect.db"}
    done = subprocess.run(
        shown.command, shell=True, cwd=folder, env=variables, capture_output=True, encoding="utf-8", check=False
    )
    if BUSY in done.stderr and not even_if_busy:
        raise NotUsable("the machine was busy")
    if shown.output.startswith("Error: ") and "Error: " in done.stderr:
        return done.stderr[done.stderr.index("Error: ") :]
    # Status 1 is a regression that was found.
    if done.returncode > 1 or (done.returncode and not done.stdout):
        raise NotUsable(f"status {done.returncode}: {(done.stdout or done.stderr).strip()[-300:]}")
    return done.stdout


def new_outputs(transcript: list[Shown], linked: list[Path], *, even_if_busy: bool) -> dict[tuple[int, int], str]:
    outputs = {}
    with TemporaryDirectory() as scratch:
        for path in linked:
            Path(scratch, path.name).symlink_to(path.absolute())
        for shown in transcript:
            printed = run(shown, Path(scratch), even_if_busy=even_if_busy)
            if shown.output.strip() not in ("", MORE):
                outputs[shown.span] = excerpt(printed, shown.output)
    return outputs


def renew(path: Path, linked: list[Path], *, only_list: bool, even_if_busy: bool) -> bool:
    """Returns whether every transcript that could be run gave something to show."""
    page, outputs, is_complete = path.read_text(encoding="utf-8"), {}, True
    for transcript in filter(None, transcripts(page)):
        command = " ".join(transcript[-1].command.split())
        started, outcome = time.monotonic(), "would be run"
        if why := obstacle(transcript, linked):
            outcome = f"kept, since {why}"
        elif not only_list:
            try:
                outputs |= new_outputs(transcript, linked, even_if_busy=even_if_busy)
                outcome = f"renewed in {time.monotonic() - started:.0f} s"
            except NotUsable as problem:
                outcome, is_complete = f"NOT RENEWED, since {problem}", False
        print(f"{path.name}: {command[:60]}: {outcome}", flush=True)
    for (start, end), output in sorted(outputs.items(), reverse=True):
        page = page[:start] + output + page[end:]
    if outputs:
        path.write_text(page, encoding="utf-8")
    return is_complete


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", nargs="*", type=Path, default=[ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
    parser.add_argument("--list", action="store_true", help="Only say what would be run.")
    parser.add_argument("--even-if-busy", action="store_true", help="Take a run that other work disturbed.")
    parser.add_argument("--with", dest="more", nargs="+", type=Path, default=[], help="Further files and folders.")
    asked = parser.parse_args()
    linked = [*LINKED_FOLDERS, *asked.more]
    complete = [renew(page, linked, only_list=asked.list, even_if_busy=asked.even_if_busy) for page in asked.pages]
    sys.exit(not all(complete))


if __name__ == "__main__":
    main()
