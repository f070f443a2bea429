"""The end of `shrink`: compares the very files that the user gets, and stores that as a run which `bundle` can pack."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.budget import Budget
from ort_bisect.check_names import CheckName
from ort_bisect.commands.compare import comparison
from ort_bisect.commands.shrink_issue import Issue, IssueWriter
from ort_bisect.measure.essential import EndFails
from ort_bisect.options import Options
from ort_bisect.progress import Progress
from ort_bisect.shrink.contents import what_it_gives_away
from ort_bisect.shrink.out_folder import OutFolder, Placed
from ort_bisect.shrink.piece import WORKLOAD_FILE, Piece
from ort_bisect.shrink.result import KeptNode, Shrunk, Size, WrittenFile
from ort_bisect.shrink.wording import describe_piece, describe_size
from ort_bisect.verdict.outcome import Outcome
from ort_common.sentences import NOTHING
from ort_common.system.shell import command_line
from ort_harness.errors import OutOfTime
from ort_profiles.findings.comparison import SHRINK

_REPEATED_OPTIONS = ("metric", "min_effect", "device", "python")
SHARE_FOR_COMPARING = 0.75
"""Of the time left. The rest is for running the issue's script."""
UNCONFIRMED = (
    "It showed the regression in a quick trial, but there was too little time or too much noise to confirm that."
)


class _Refuted(Exception):
    pass


class _EarlierResultIsBetter(Exception):
    pass


class Confirmer:
    def __init__(
        self,
        candidates: Sequence[str],
        options: Options,
        folder: OutFolder,
        issues: IssueWriter,
        budget: Budget,
        progress: Progress,
    ) -> None:
        self._issues = issues
        self._candidates, self._folder, self._budget, self._progress = candidates, folder, budget, progress
        workload = folder.path / WORKLOAD_FILE
        arguments = ["compare", *candidates, "-w", str(workload)]
        for name in _REPEATED_OPTIONS:
            if (value := getattr(options, name)) != getattr(Options, name):
                arguments += [f"--{name.replace('_', '-')}", str(value).removesuffix(".0")]
        # The written files hold what these options did.
        plain = replace(options, data=None, shapes={}, ranges={}, values={}, threads=None, packages=())
        self._options = replace(plain, workload=workload, arguments=arguments)

    def write(self, piece: Piece, before: Size) -> Shrunk | None:
        """None if the piece does not show it after all. The folder is then as it was.

        One that could be neither confirmed nor refuted gets no issue. It is written unless a confirmed result is there.
        """
        self._progress.say(f"Confirming {describe_piece(piece)} on fresh samples")
        path, after = self._folder.path, Size(len(piece.stages), len(piece.cut))
        with TemporaryDirectory(prefix="ort-bisect-") as scratch:
            contents = piece.write(Path(scratch))
            notes = what_it_gives_away(Path(scratch, WORKLOAD_FILE))
            try:
                with self._folder.holding(Path(scratch)) as placed:
                    outcome, issue = self._confirm(placed, after)
                    contents, notes = contents | issue.holds, [*notes, *issue.notes]
                    files = [WrittenFile(name, (path / name).stat().st_size, holds) for name, holds in contents.items()]
            except (_Refuted, EndFails):
                return None
            except _EarlierResultIsBetter:
                kept = f"{path} keeps its earlier, confirmed result: raise --max-time, or give --out another folder."
                summary = f"The smallest cut has {describe_piece(piece)}. {UNCONFIRMED} {kept}"
                return Shrunk(verdict="inconclusive", summary=summary, before=before)
        summary = f"Shrunk {describe_size(before.nodes, before.stages)} to {describe_piece(piece)}, in {path}."
        if after == before:
            summary = f"Nothing could be cut from its {describe_piece(piece)}, so {path} holds the whole workload."
        return Shrunk(
            verdict="shrunk" if outcome else "inconclusive",
            summary=summary if outcome else f"{summary} {UNCONFIRMED}",
            folder=str(path),
            files=files,
            before=before,
            after=after,
            nodes=[KeptNode(piece.whole.op_type(node), **vars(piece.whole.origin(node))) for node in sorted(piece.cut)],
            confirmation=outcome,
            replay=command_line(["ort-bisect", *self._options.arguments]),
            bundle=self._bundle_command(outcome) if outcome else "",
            notes=notes,
        )

    def _confirm(self, placed: Placed, after: Size) -> tuple[Outcome | None, Issue]:
        """Compares the placed files, and adds their issue to them. It is empty if they are not confirmed."""
        try:
            outcome = self._compare()
            issue = self._issues.issue(outcome, self._folder.path, after) if outcome else Issue({}, {}, [])
        except KeyboardInterrupt:
            if not placed.replaces_confirmed:
                placed.keep()
                self._progress.say(f"The cut is in {self._folder.path}, without an issue.")
            raise
        if placed.replaces_confirmed and not outcome:
            raise _EarlierResultIsBetter
        for name, content in issue.files.items():
            placed.add(name, content)
        return outcome, issue

    def _bundle_command(self, outcome: Outcome) -> str:
        db = [] if self._options.db == Options().db else ["--db", str(self._options.db)]
        name = f"{self._folder.path.resolve().name}.zip"
        return command_line(["ort-bisect", "bundle", name, "--run", str(outcome.run), "--models", "--inputs", *db])

    def _compare(self) -> Outcome | None:
        """None if there was too little time or too much noise to tell."""
        self._budget.reserve(0)
        seconds = SHARE_FOR_COMPARING * self._budget.seconds_left
        if seconds <= 0:
            return None
        options = replace(self._options, max_time=seconds if seconds < math.inf else None)
        try:
            outcome = comparison(self._candidates, options, _OnlyDoing(self._progress), with_suspects=True)
        except OutOfTime:
            return None
        # `compare` also calls it a regression when only the outputs differ.
        verdict = outcome.checks.get(CheckName.SPEED, outcome.verdict)
        if verdict == "inconclusive":
            return None
        if verdict != "regression":
            raise _Refuted
        findings = [replace(each, advice=NOTHING) if each.advice == SHRINK else each for each in outcome.findings]
        return replace(outcome, findings=findings)


class _OnlyDoing(Progress):
    """The device and the inputs have been said."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def doing(self, text: str) -> None:
        self._progress.doing(text)
