"""`run`: finds what changed it."""

from ort_bisect.candidates.installer import open_installer
from ort_bisect.candidates.releases import release_line
from ort_bisect.commands.stored_run import StoredRun, describe_run
from ort_bisect.errors import BadRequest
from ort_bisect.measure.change import Change, Goal
from ort_bisect.measure.explainer import Explainer
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.searcher import Searcher
from ort_bisect.measure.workload import open_workloads
from ort_bisect.narrow.commits import CommitSearch
from ort_bisect.narrow.releases import as_trials, over_releases, with_commits
from ort_bisect.narrow.weigher import Weigher, given_evidence
from ort_bisect.narrow.wheels import over_wheels
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.question import Question
from ort_bisect.verdict.of_search import search_result
from ort_bisect.verdict.outcome import Outcome
from ort_profiles.store import Store


def run(good: str, bad: str, *, options: Options | None = None, progress: Progress | None = None) -> Outcome:
    options, progress, notes = options or Options(), progress or Progress(), Notes()
    if options.bad_workload:
        raise BadRequest("a search has one workload. Use `compare` for two.")
    with open_installer(options, progress, notes) as installer, open_workloads(options, installer.sources) as workloads:
        sources, goal = installer.sources, Goal.of(options, workloads, installer.device)
        line = as_trials(release_line(sources, good, bad, notes), workloads[0])
        ends, evidence = [line[0], line[-1]], given_evidence(options)
        setup = describe_run("run", Question([good, bad], options), goal, [*ends, *line], installer, progress)

        with Store.open(options.db) as store:
            stored = StoredRun(store, setup)
            sampler = Sampler(installer, ends, stored.add_sample, progress, notes)
            searcher, explainer = Searcher(sampler), Explainer(sampler, store, stored.id)

            changes = over_releases(searcher, Change(goal, ends[0], ends[1]), line, is_last=options.releases_only)
            changes = [with_commits(installer, change) for change in changes]
            changes = [step for change in changes for step in over_wheels(searcher, sources, change)]
            changes = CommitSearch(searcher, Weigher(sampler, explainer, evidence).weights).narrow(changes)

            changes = explainer.conclude(sorted(changes, key=lambda change: -change.magnitude), most_profiled=3)

            return stored.finish(search_result(changes, searcher.asides, sampler.log), changes, sampler)
