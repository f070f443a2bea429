"""`run`: finds what changed it."""

from dataclasses import replace

from ort_bisect.candidates.releases import release_line
from ort_bisect.candidates.systems import limit_of_search
from ort_bisect.change import Change
from ort_bisect.commands.checking import checked, open_for_checks
from ort_bisect.commands.stored_run import StoredRun, describe_run
from ort_bisect.errors import BadRequest
from ort_bisect.explain.explainer import Explainer
from ort_bisect.measure.sampler import Sampler
from ort_bisect.narrow.both_ways import BothWays
from ort_bisect.narrow.commits import CommitSearch
from ort_bisect.narrow.known_evidence import given_evidence
from ort_bisect.narrow.programs_models import learn_models_on_a_release
from ort_bisect.narrow.releases import as_trials, over_releases, with_commits
from ort_bisect.narrow.searcher import Searcher
from ort_bisect.narrow.weigher import Weigher
from ort_bisect.narrow.wheels import over_wheels
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.question import Question
from ort_bisect.remedies.finder import RemedyFinder
from ort_bisect.remedies.pinning import Pinning
from ort_bisect.scout.scout import scout
from ort_bisect.verdict.of_comparison import with_checks
from ort_bisect.verdict.of_search import search_result
from ort_bisect.verdict.outcome import Outcome
from ort_profiles.store import Store


def run(good: str, bad: str, *, options: Options | None = None, progress: Progress | None = None) -> Outcome:
    options, progress, notes = options or Options(), progress or Progress(), Notes()
    if options.find_fix and options.fail_on:
        raise BadRequest("--find-fix looks for an improvement, and checks nothing. Leave out --fail-on.")
    if options.bad_workload:
        raise BadRequest("a search has one workload. Use `compare` for two.")
    with open_for_checks(options, progress, notes, [good, bad]) as (options, installer, given, goal):
        if limit := limit_of_search(options):
            progress.say(limit)
        evidence = given_evidence(options)
        targets, pinning = release_line(installer.sources, good, bad, notes), Pinning(notes)
        for workloads in pinning.passes(given):
            line = as_trials(targets, workloads[0])
            ends = [line[0], line[-1]]
            setup = describe_run("run", Question([good, bad], options), goal, [*ends, *line], installer, progress)

            with Store.open(options.db) as store:
                stored = StoredRun(store, setup)
                sampler = Sampler(installer, ends, stored.add_samples, progress, notes)
                searcher, explainer = Searcher(sampler, scout), Explainer(sampler, store, stored.id)
                finder = RemedyFinder(
                    sampler, explainer, is_wanted=not options.no_remedies, is_last=options.releases_only
                )
                weigher = Weigher(sampler, explainer, evidence, finder.remedies)
                both_ways = BothWays(sampler, weigher.source_reaches)

                learn_models_on_a_release(sampler, goal.metric, ends, options)
                changes = over_releases(searcher, Change(goal, ends[0], ends[1]), line, is_last=options.releases_only)
                finder.try_on(changes)

                changes = [with_commits(installer, change) for change in changes]
                changes = [step for change in changes for step in over_wheels(searcher, installer.sources, change)]
                installer.builds.learn_models(measurement for _, measurement in sampler.log.first_processes())
                changes = [both_ways.before_commits(change) for change in changes]
                changes = CommitSearch(searcher, weigher.weights, both_ways.in_place_of_commits).narrow(changes)
                # Two commits show their regression only once they are built.
                finder.try_on(changes)

                changes = explainer.conclude(sorted(changes, key=lambda change: -change.magnitude), most_profiled=3)
                changes = [both_ways.with_finding(change) for change in changes]

                result = search_result(changes, searcher.asides, sampler.log)
                if result.verdict == "none" and not goal.find_fix:
                    result = with_checks(result, checked(changes, searcher, explainer)[0], sampler.log)
                result = replace(result, remedies=finder.remedies, suspects=weigher.likeliest(changes))
                stored.add_evidence(weigher.gathered)
                outcome = stored.finish(pinning.checked(result, searcher, changes), changes, sampler)
        return outcome
