"""`shrink`: cuts a workload to the fewest stages and nodes that still show a regression."""

import math
import shlex
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.budget import Budget
from ort_bisect.candidates.installer import open_installer
from ort_bisect.commands.compare import compare, trial_groups
from ort_bisect.commands.stored_run import describe_run
from ort_bisect.errors import BadRequest
from ort_bisect.measure.change import Change, Goal
from ort_bisect.measure.first_to_run import naming_a_release_that_runs
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.searcher import Searcher
from ort_bisect.measure.trial import EndFails
from ort_bisect.measure.workload import open_workloads
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.question import Question
from ort_bisect.search import Answer
from ort_bisect.shrink.out_folder import OutFolder
from ort_bisect.shrink.piece import WORKLOAD_FILE, Piece
from ort_bisect.shrink.result import KeptNode, Shrunk, Size, WrittenFile
from ort_bisect.shrink.shrinker import Shrinker
from ort_bisect.shrink.wording import describe_piece, describe_size, what_it_gives_away
from ort_bisect.verdict.of_comparison import comparison_result
from ort_bisect.verdict.outcome import Outcome
from ort_harness.model_copies import read_model
from ort_harness.plan import Plan
from ort_profiles.findings.comparison import SHRINK

MOST_CONFIRMATIONS = 3
MOST_KEPT_FOR_CONFIRMING = 0.5
"""Of the time that is left once the regression has been seen."""
ONLY_MODELS = (
    "`shrink` cuts models, and this workload is a program. Have `ort-bisect record` save its sessions and inputs as a "
    "workload, and shrink that."
)
OUT_OF_TIME = "The time ran out, so a smaller workload may show it too. Raise --max-time."


class _NotConfirmed(Exception):
    pass


def shrink(
    good: str, bad: str, *, out: Path | str, options: Options | None = None, progress: Progress | None = None
) -> Shrunk:
    options, progress, notes = options or Options(), progress or Progress(), Notes()
    if options.command:
        raise BadRequest(ONLY_MODELS)
    if options.bad_workload or options.find_fix:
        raise BadRequest("`shrink` takes one workload, and first the candidate on which it does better.")
    with (
        open_installer(options, progress, notes, [good, bad]) as installer,
        open_workloads(options, installer.sources) as workloads,
        TemporaryDirectory(prefix="ort-bisect-") as scratch,
    ):
        plan = workloads[0].plan
        before = _size(plan)
        folder = OutFolder(Path(out), [Path(stage.model) for stage in plan.stages if stage.model])
        goal = Goal.of(options, workloads, installer.device)
        (trials,) = trial_groups(installer.sources, [good, bad], workloads, notes)
        describe_run("shrink", Question([good, bad], options), goal, trials, installer, progress)

        sampler = Sampler(installer, trials, lambda _: None, progress, notes, allow_fallback=True)
        with naming_a_release_that_runs(sampler, []):
            (change,) = Searcher(sampler).compare(goal, trials)
        seen = comparison_result([change], sampler.log).summary
        if not change.is_step:
            return _no_regression(change, seen, before, notes)
        progress.say(seen)

        confirming = 2 * len(sampler.log.samples) * sampler.seconds_per_process()
        kept_seconds = min(confirming, MOST_KEPT_FOR_CONFIRMING * installer.budget.seconds_left)
        shrinker = Shrinker(sampler, change, Path(scratch), kept_seconds)
        confirmer = _Confirmer([good, bad], options, folder, installer.budget, progress)
        for piece in shrinker.pieces()[:MOST_CONFIRMATIONS]:
            if shrunk := confirmer.write(piece, before):
                limits = [*shrunk.notes, *[OUT_OF_TIME] * shrinker.ran_out_of_time, *notes.texts]
                return replace(shrunk, trials=shrinker.trials, notes=limits)
        why = "No cut of it showed that on fresh samples. Try again on a quieter machine, or with --threads 1."
        if shrinker.ran_out_of_time or installer.budget.seconds_left <= 0:
            why = "The time ran out before a smaller workload was confirmed. Raise --max-time."
        summary = f"{seen} {why} Nothing was written."
        return Shrunk(verdict="inconclusive", summary=summary, before=before, trials=shrinker.trials, notes=notes.texts)


def _size(plan: Plan) -> Size:
    """Raises for a workload that cannot be cut."""
    if plan.command:
        raise BadRequest(ONLY_MODELS)
    return Size(len(plan.stages), sum(len(read_model(each).graph.node) if each.model else 1 for each in plan.stages))


def _no_regression(change: Change, seen: str, before: Size, notes: Notes) -> Shrunk:
    advice = {
        Answer.NONE: " There is no regression to keep: check --metric and the inputs.",
        Answer.OPPOSITE: " There is no regression to keep. To shrink to that change, swap the two candidates.",
    }.get(change.answer or Answer.NOISY, "")
    verdict = "none" if advice else "inconclusive"
    return Shrunk(verdict=verdict, summary=f"{seen}{advice} Nothing was written.", before=before, notes=notes.texts)


class _Confirmer:
    """Compares the very files that the user gets, and stores that as a run of its own, which `bundle` can pack."""

    def __init__(
        self, candidates: list[str], options: Options, folder: OutFolder, budget: Budget, progress: Progress
    ) -> None:
        self._candidates, self._folder, self._budget, self._progress = candidates, folder, budget, progress
        # The written files hold what these options did.
        given = replace(
            options, data=None, shapes={}, ranges={}, values={}, packages=(), packages_from=None, threads=None
        )
        self._options = replace(
            given, workload=folder.path / WORKLOAD_FILE, no_remedies=True, arguments=self._replay(given)
        )

    def write(self, piece: Piece, before: Size) -> Shrunk | None:
        """None if the piece does not show it after all. The folder is then as it was."""
        self._progress.say(f"Confirming {describe_piece(piece)} on fresh samples")
        with TemporaryDirectory(prefix="ort-bisect-") as scratch:
            contents = piece.write(Path(scratch))
            try:
                with self._folder.holding(Path(scratch)):
                    outcome = self._compare()
            except (_NotConfirmed, EndFails):
                return None
        path, after = self._folder.path, Size(len(piece.stages), len(piece.cut))
        done = f"Shrunk {describe_size(before.nodes, before.stages)} to {describe_piece(piece)}, in {path}."
        db = [] if self._options.db == Options().db else ["--db", str(self._options.db)]
        bundle = ["bundle", f"{path.resolve().name}.zip", "--run", str(outcome.run), "--models", "--inputs", *db]
        return Shrunk(
            verdict="shrunk",
            summary=done if after != before else f"It takes all of the {describe_piece(piece)}, written to {path}.",
            folder=str(path),
            files=[WrittenFile(name, (path / name).stat().st_size, holds) for name, holds in contents.items()],
            before=before,
            after=after,
            nodes=[KeptNode(piece.whole.op_type(node), **vars(piece.whole.origin(node))) for node in sorted(piece.cut)],
            confirmation=outcome,
            replay=shlex.join(["ort-bisect", *self._options.arguments]),
            bundle=shlex.join(["ort-bisect", *bundle]),
            notes=what_it_gives_away(piece),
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
        findings = [replace(each, advice="") if each.advice == SHRINK else each for each in outcome.findings]
        return replace(outcome, findings=findings)

    def _replay(self, options: Options) -> list[str]:
        words = ["compare", *self._candidates, "-w", str(self._folder.path / WORKLOAD_FILE)]
        for name in ("metric", "device", "python"):
            value = getattr(options, name)
            words += [f"--{name}", value] if value != getattr(Options, name) else []
        return words


class _OnlyDoing(Progress):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def doing(self, text: str) -> None:
        self._progress.doing(text)
