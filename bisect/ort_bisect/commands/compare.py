"""`compare`: measures candidates side by side, each against the first."""

from collections.abc import Sequence
from dataclasses import replace

from ort_bisect.candidates.built_here import source_of
from ort_bisect.candidates.candidate import Target
from ort_bisect.candidates.sources import Sources
from ort_bisect.change import Change
from ort_bisect.commands.checking import checked, open_for_checks
from ort_bisect.commands.stored_run import StoredRun, describe_run
from ort_bisect.errors import BadRequest
from ort_bisect.explain.built_differently import with_build_finding
from ort_bisect.explain.explainer import Explainer
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.measure.workload import Workload
from ort_bisect.narrow.first_to_run import naming_a_release_that_runs
from ort_bisect.narrow.programs_models import learn_models_on_a_release
from ort_bisect.narrow.releases import with_commits
from ort_bisect.narrow.searcher import Searcher
from ort_bisect.narrow.weigher import Weigher
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.question import Question
from ort_bisect.remedies.finder import RemedyFinder
from ort_bisect.remedies.pinning import Pinning
from ort_bisect.search import Answer
from ort_bisect.verdict.of_comparison import comparison_result, ranked
from ort_bisect.verdict.outcome import Outcome
from ort_bisect.verdict.wording import workload_name
from ort_common.sentences import say
from ort_profiles.store import Store

OTHER_PYTHONS = say("No one Python runs all of these candidates, so Python and numpy differ between them too.")


def compare(*candidates: str, options: Options | None = None, progress: Progress | None = None) -> Outcome:
    return comparison(candidates, options or Options(), progress or Progress(), with_suspects=False)


def comparison(candidates: Sequence[str], options: Options, progress: Progress, *, with_suspects: bool) -> Outcome:
    """`with_suspects` adds the likeliest commits of a regression, from a repository at hand or that of `--repo`."""
    notes = Notes()
    if options.find_fix:
        raise BadRequest("`compare` reports an improvement as it is. Leave out --find-fix.")
    if len(candidates) < 2:
        raise BadRequest("give two or more candidates. To compare two workloads, give one candidate twice.")
    with open_for_checks(options, progress, notes, candidates) as (options, installer, given, goal):
        pinning = Pinning(notes)
        for workloads in pinning.passes(given):
            groups = trial_groups(installer.sources, candidates, workloads, notes)
            trials = [trial for group in groups for trial in group]
            if len({trial.python for trial in trials}) > 1:
                notes.add(OTHER_PYTHONS)
            setup = describe_run("compare", Question(candidates, options), goal, trials, installer, progress)

            with Store.open(options.db) as store:
                stored = StoredRun(store, setup)
                sampler = Sampler(installer, trials, stored.add_samples, progress, notes, allow_fallback=True)
                searcher, explainer = Searcher(sampler), Explainer(sampler, store, stored.id)
                learn_models_on_a_release(sampler, goal.metric, trials, options)
                with naming_a_release_that_runs(sampler, []):
                    changes = [change for group in groups for change in searcher.compare(goal, group)]
                changes = explainer.conclude(changes, most_profiled=_worth_profiling(changes))
                upgrades = checked(
                    [with_build_finding(each, installer.sources) for each in changes], searcher, explainer
                )
                changes = [each.change for each in ranked(upgrades)]

                result = pinning.checked(comparison_result(upgrades, sampler.log), searcher, changes)
                finder = RemedyFinder(sampler, explainer, is_wanted=not options.no_remedies)
                # A failure that only the collecting of outputs met would not show in a remedy's processes.
                regressions = ranked(upgrades)[0].regressions[:1]
                finder.try_on([] if sampler.log.why_no_outputs(changes[0].bad) else regressions)
                result = replace(result, remedies=finder.remedies)
                if with_suspects:
                    may_clone = options.repo and not options.releases_only
                    steps = [with_commits(installer, each) for each in changes] if may_clone else changes
                    result = replace(
                        result, suspects=Weigher(sampler, explainer, None, finder.remedies).likeliest(steps)
                    )
                outcome = stored.finish(result, changes, sampler)
        return outcome


def _worth_profiling(changes: Sequence[Change]) -> int:
    """Outputs that agree under the same settings leave nothing to explain."""
    all_agree = all(
        change.goal.is_about_outputs and change.answer == Answer.NONE and change.good.workload is change.bad.workload
        for change in changes
    )
    return 0 if all_agree else len(changes)


def trial_groups(
    sources: Sources, texts: Sequence[str], workloads: Sequence[Workload], notes: Notes
) -> list[list[Trial]]:
    """Wheels, and commits that are built alike. Each group is led by the first candidate, made in its way."""
    first, *others = sources.pythons.for_comparing([sources.candidate(text) for text in texts])
    wheels = [each for each in others if not (first.candidate.commit or each.candidate.commit)]
    groups = [[first, *wheels]] if wheels else []
    if to_build := [each for each in others if each not in wheels]:
        commits = [source_of(sources, each, notes) for each in (first, *to_build)]
        alike = zip(sources.built_alike(commits, commits), (first, *to_build), strict=True)
        groups.append([replace(target, candidate=commit) for commit, target in alike])
    return [_trials(group, workloads) for group in groups]


def _trials(targets: Sequence[Target], workloads: Sequence[Workload]) -> list[Trial]:
    """A candidate that is given twice is told apart by its workloads' names, or else by its place."""
    names = [target.candidate.name for target in targets]
    are_named = len({workload_name(each.plan) for each in workloads if not each.plan.command}) > 1
    trials = []
    for at, target in enumerate(targets):
        workload = workloads[-1 if at else 0]
        suffix = f" ({at + 1})" if names[at] in names[:at] else ""
        if are_named and names[at] == names[0] and names[0] in names[1:] and names[at] not in names[1:at]:
            suffix = f" ({workload_name(workload.plan)})"
        trials.append(Trial(target.candidate, target.python, workload, suffix))
    return trials
