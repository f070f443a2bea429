"""`shrink`: cuts a workload to the fewest stages and nodes that still show a regression."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.candidates.installer import Installer, open_installer
from ort_bisect.change import Change, Goal
from ort_bisect.commands.compare import trial_groups
from ort_bisect.commands.confirm_piece import Confirmer
from ort_bisect.commands.other_metrics import other_metric_notes
from ort_bisect.commands.shrink_issue import IssueWriter
from ort_bisect.commands.stored_run import describe_run
from ort_bisect.errors import BadRequest
from ort_bisect.explain.explainer import Explainer
from ort_bisect.measure.phases import phase_of
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.workload import Workload, open_workloads
from ort_bisect.narrow.first_to_run import naming_a_release_that_runs
from ort_bisect.narrow.searcher import Searcher
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.question import Question
from ort_bisect.remedies.pinning import Pinning
from ort_bisect.search import Answer
from ort_bisect.share.models import require_weights_beside
from ort_bisect.shrink.out_folder import OutFolder
from ort_bisect.shrink.result import Shrunk, Size
from ort_bisect.shrink.shrinker import Shrinker
from ort_bisect.shrink.single_calls import as_single_calls, feeds_back
from ort_bisect.verdict.of_comparison import Upgrade, comparison_result
from ort_harness.errors import OutOfTime, ProcessFailed
from ort_harness.model.files import read_model
from ort_harness.plan import Plan
from ort_profiles.records import Result
from ort_profiles.store import Store

MOST_CONFIRMATIONS = 3
COMPARISONS_FOR_CONFIRMING = 5
"""Measuring a cut, explaining it and running its script take about as long as so many comparisons of the whole."""
MOST_KEPT_FOR_CONFIRMING = 0.5
"""Of the time that is left once the regression has been seen."""
ONLY_MODELS = (
    "`shrink` cuts models, and this workload is a program. Save its sessions and inputs with "
    "`ort-bisect record --out recorded -- COMMAND`, and give -w recorded/workload.toml."
)
ONLY_IN_A_LOOP = "No single call shows it, and only those can be cut. Share the whole run with `ort-bisect bundle`."
NO_CUT_IN_TIME = "The time ran out before any cut had shown it. Raise --max-time."
OUT_OF_TIME = "The time ran out, so a smaller workload may show it too. Raise --max-time."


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
        plan, budget = workloads[0].plan, installer.budget
        before = _size(plan)
        folder = OutFolder(Path(out), [Path(stage.model) for stage in plan.stages if stage.model])
        with Store.open(Path(scratch, "whole.db")) as store:
            question = Question([good, bad], options)
            change, seen, sampler = _compare_whole(question, workloads, installer, store, progress, notes)
        if not change.is_step:
            return _nothing_to_keep(change, seen, before, sampler, options)
        progress.say(seen.summary)
        if feeds_back(plan):
            options = replace(options, metric="time") if phase_of(change.goal.metric) else options
            single = _in_single_calls(Question([good, bad], options), change, sampler, Path(scratch))
            if not single:
                why = NO_CUT_IN_TIME if budget.seconds_left <= 0 else ONLY_IN_A_LOOP
                summary = f"{seen.summary} {why} Nothing was written."
                return Shrunk(verdict="inconclusive", summary=summary, before=before, notes=[*notes.texts])
            change, sampler = single

        shrinker = Shrinker(sampler, change, Path(scratch))
        confirmer = Confirmer(
            [good, bad], options, folder, IssueWriter(sampler, change, before, options.db), budget, progress
        )
        for piece in shrinker.pieces(_seconds_for_cutting(sampler))[:MOST_CONFIRMATIONS]:
            if shrunk := confirmer.write(piece, before):
                limits = [OUT_OF_TIME] if shrinker.ran_out_of_time else []
                return replace(shrunk, trials=shrinker.trials, notes=[*shrunk.notes, *limits])
        why = "No cut of it showed that on fresh samples. Try again on a quieter machine, or with --threads 1."
        if shrinker.ran_out_of_time or budget.seconds_left <= 0:
            why = NO_CUT_IN_TIME
        summary = f"{seen.summary} {why} Nothing was written."
        return Shrunk(
            verdict="inconclusive", summary=summary, before=before, trials=shrinker.trials, notes=[*notes.texts]
        )


def _seconds_for_cutting(sampler: Sampler) -> float:
    """What is left once the time for confirming a cut is kept back."""
    left = sampler.budget.seconds_left
    processes = COMPARISONS_FOR_CONFIRMING * len(sampler.log.samples())
    return left - min(processes * sampler.seconds_per_process(), MOST_KEPT_FOR_CONFIRMING * left)


def _size(plan: Plan) -> Size:
    """Raises for a workload that cannot be cut."""
    if plan.command:
        raise BadRequest(ONLY_MODELS)
    nodes = (_count_nodes(Path(each.model)) if each.model else 1 for each in plan.stages)
    return Size(len(plan.stages), sum(nodes))


def _count_nodes(path: Path) -> int:
    model = read_model(path, to_edit=True)
    require_weights_beside(model, path)
    return len(model.graph.node)


def _compare_whole(
    question: Question, given: Sequence[Workload], installer: Installer, store: Store, progress: Progress, notes: Notes
) -> tuple[Change, Result, Sampler]:
    """As `compare` does, but a regression is not yet explained, and nothing of the private model is kept."""
    goal, pinning = replace(Goal.of(question.options, given, installer.device), required=frozenset()), Pinning(notes)
    for workloads in pinning.passes(given):
        (trials,) = trial_groups(installer.sources, question.candidates, workloads, notes)
        describe_run("shrink", question, goal, trials, installer, progress)
        sampler = Sampler(installer, trials, lambda _: None, progress, notes, allow_fallback=True)
        searcher = Searcher(sampler)
        with naming_a_release_that_runs(sampler, []):
            (change,) = searcher.compare(goal, trials)
        if not change.is_step:
            # Only to learn of changed outputs, and of a changed default that may hide a regression.
            change = Explainer(sampler, store, None).explain(change, with_experiments=False)
        upgrade = Upgrade.checked(change, sampler.log)
        result = pinning.checked(comparison_result([upgrade], sampler.log), searcher, [change])
    return change, result, sampler


def _in_single_calls(
    question: Question, change: Change, sampler: Sampler, scratch: Path
) -> tuple[Change, Sampler] | None:
    """The same regression in a workload that feeds nothing back. None if none shows it."""
    with suppress(ProcessFailed, OutOfTime):
        for number, plan in enumerate(as_single_calls(change, sampler, scratch)):
            workload = replace(change.good.workload, plan=plan, tolerances={})
            sampler.progress.doing("looking for a single call that shows it")
            with Store.open(scratch / f"calls-{number}.db") as store:
                found, _, own = _compare_whole(question, [workload], sampler.installer, store, Progress(), Notes())
            if found.is_step:
                own.progress = sampler.progress
                return found, own
    return None


def _nothing_to_keep(change: Change, seen: Result, before: Size, sampler: Sampler, options: Options) -> Shrunk:
    verdict, advice = "none", "There is no regression to keep: check --metric and the inputs."
    if seen.verdict == "regression":
        advice = "To shrink to the changed outputs, use --metric output."
    elif seen.verdict == "inconclusive":
        verdict, advice = seen.verdict, ""
    elif change.answer == Answer.OPPOSITE:
        advice = "There is no regression to keep. To shrink to this change, swap the two candidates."
    notes: list[str] = [*sampler.notes.texts, *other_metric_notes([change], sampler.log.samples(), options.arguments)]
    summary = " ".join(filter(None, [seen.summary, advice, "Nothing was written."]))
    return Shrunk(verdict=verdict, summary=summary, before=before, notes=notes)
