"""`compare`: measures candidates side by side, each against the first."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from ort_bisect.budget import Budget
from ort_bisect.candidates.installer import Installer
from ort_bisect.candidates.sources import Sources, open_sources
from ort_bisect.commands.stored_run import StoredRun, describe_run
from ort_bisect.errors import BadRequest
from ort_bisect.measure.change import Goal
from ort_bisect.measure.explainer import Explainer
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.searcher import Searcher
from ort_bisect.measure.trial import Trial
from ort_bisect.measure.trial_log import TrialLog
from ort_bisect.measure.workload import Workload, open_workloads
from ort_bisect.notes import Notes
from ort_bisect.options import Options
from ort_bisect.progress import Progress
from ort_bisect.question import Question
from ort_bisect.verdict.of_comparison import comparison_result, ranked
from ort_bisect.verdict.outcome import Outcome
from ort_profiles.store import Store


def compare(*candidates: str, options: Options | None = None, progress: Progress | None = None) -> Outcome:
    options, progress = options or Options(), progress or Progress()
    if options.find_fix:
        raise BadRequest("`compare` reports an improvement as it is. Leave out --find-fix.")
    if len(candidates) < 2:
        raise BadRequest("give two or more candidates. To compare two workloads, give one candidate twice.")
    budget, notes = Budget(options.max_builds, options.max_time), Notes()
    with ExitStack() as opened:
        sources = opened.enter_context(open_sources(options, progress, notes))
        installer = opened.enter_context(closing(Installer(sources, options, budget, progress)))
        workloads = opened.enter_context(open_workloads(options, sources.device, sources.catalog.cache))
        goal, trials = Goal.of(options, workloads, sources.device), _trials(sources, candidates, workloads)
        if len({trial.python for trial in trials}) > 1:
            notes.add("No one Python runs all of these candidates, so Python and numpy differ between them too.")

        store = opened.enter_context(Store.open(options.db))
        setup = describe_run("compare", Question(candidates, options), goal, trials, installer, progress)
        stored = StoredRun(store, setup)
        sampler = Sampler(installer, TrialLog(trials), stored.add_sample, budget, progress, notes, allow_fallback=True)
        explainer = Explainer(sampler, store, stored.id)

        changes = [explainer.explain(change) for change in Searcher(sampler).compare(goal, trials)]
        return stored.finish(comparison_result(changes, sampler.log), ranked(changes), sampler)


def _trials(sources: Sources, texts: Sequence[str], workloads: Sequence[Workload]) -> list[Trial]:
    named = [sources.candidate(text) for text in texts]
    commits = [candidate for candidate in named if candidate.commit]
    trials: list[Trial] = []
    for number, target in enumerate(sources.pythons.for_comparing([c.built_to_suit(commits) for c in named]), 1):
        is_repeat = any(earlier.candidate.name == target.candidate.name for earlier in trials)
        suffix = " (bad workload)" if len(workloads) > 1 and number == 2 else f" ({number})"
        trials.append(Trial(target.candidate, target.python, workloads[-1 if trials else 0], suffix * is_repeat))
    return trials
