"""The end of `shrink`: compares the very files that the user gets, and stores that as a run which `bundle` can pack."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.budget import Budget
from ort_bisect.commands.compare import compare
from ort_bisect.measure.essential import EndFails
from ort_bisect.options import Options
from ort_bisect.progress import Progress
from ort_bisect.shrink.contents import what_it_gives_away
from ort_bisect.shrink.out_folder import OutFolder
from ort_bisect.shrink.piece import WORKLOAD_FILE, Piece
from ort_bisect.shrink.result import KeptNode, Shrunk, Size, WrittenFile
from ort_bisect.shrink.wording import describe_piece, describe_size
from ort_bisect.verdict.outcome import Outcome
from ort_common.sentences import NOTHING
from ort_common.system.shell import command_line
from ort_profiles.findings.comparison import SHRINK

_REPEATED_OPTIONS = ("metric", "min_effect", "device", "python")


class _NotConfirmed(Exception):
    pass


class Confirmer:
    def __init__(
        self, candidates: Sequence[str], options: Options, folder: OutFolder, budget: Budget, progress: Progress
    ) -> None:
        self._candidates, self._folder, self._budget, self._progress = candidates, folder, budget, progress
        workload = folder.path / WORKLOAD_FILE
        arguments = ["compare", *candidates, "-w", str(workload)]
        for name in _REPEATED_OPTIONS:
            if (value := getattr(options, name)) != getattr(Options, name):
                arguments += [f"--{name.replace('_', '-')}", str(value).removesuffix(".0")]
        # The written files hold what these options did.
        plain = replace(options, data=None, shapes={}, ranges={}, values={}, threads=None, packages=())
        self._options = replace(plain, workload=workload, no_remedies=True, arguments=arguments)

    def write(self, piece: Piece, before: Size) -> Shrunk | None:
        """None if the piece does not show it after all. The folder is then as it was."""
        self._progress.say(f"Confirming {describe_piece(piece)} on fresh samples")
        with TemporaryDirectory(prefix="ort-bisect-") as scratch:
            contents = piece.write(Path(scratch))
            files = [WrittenFile(name, Path(scratch, name).stat().st_size, holds) for name, holds in contents.items()]
            notes = what_it_gives_away(Path(scratch, WORKLOAD_FILE))
            try:
                with self._folder.holding(Path(scratch)):
                    outcome = self._compare()
            except (_NotConfirmed, EndFails):
                return None
        path, after = self._folder.path, Size(len(piece.stages), len(piece.cut))
        summary = f"Shrunk {describe_size(before.nodes, before.stages)} to {describe_piece(piece)}, in {path}."
        if after == before:
            summary = f"Nothing could be cut from its {describe_piece(piece)}, so {path} holds the whole workload."
        db = [] if self._options.db == Options().db else ["--db", str(self._options.db)]
        bundle = ["bundle", f"{path.resolve().name}.zip", "--run", str(outcome.run), "--models", "--inputs", *db]
        return Shrunk(
            verdict="shrunk",
            summary=summary,
            folder=str(path),
            files=files,
            before=before,
            after=after,
            nodes=[KeptNode(piece.whole.op_type(node), **vars(piece.whole.origin(node))) for node in sorted(piece.cut)],
            confirmation=outcome,
            replay=command_line(["ort-bisect", *self._options.arguments]),
            bundle=command_line(["ort-bisect", *bundle]),
            notes=notes,
        )

    def _compare(self) -> Outcome:
        self._budget.reserve(0)
        seconds = self._budget.seconds_left
        if seconds <= 0:
            raise _NotConfirmed
        options = replace(self._options, max_time=seconds if seconds < math.inf else None)
        outcome = compare(*self._candidates, options=options, progress=_OnlyDoing(self._progress))
        # `compare` also calls it a regression when only the outputs differ.
        ratios = [step.ratio for step in outcome.steps if step.ratio is not None]
        if outcome.verdict != "regression" or any(ratio < 1 + options.min_effect / 100 for ratio in ratios):
            raise _NotConfirmed
        findings = [replace(each, advice=NOTHING) if each.advice == SHRINK else each for each in outcome.findings]
        return replace(outcome, findings=findings)


class _OnlyDoing(Progress):
    """The device and the inputs have been said."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def doing(self, text: str) -> None:
        self._progress.doing(text)
