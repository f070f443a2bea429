"""`trend`: measures every release of a range, and ranks them."""

from contextlib import suppress

from ort_bisect.candidates.candidate import Candidate, Target
from ort_bisect.candidates.releases import release_line
from ort_bisect.candidates.sources import Sources
from ort_bisect.candidates.spelling import OLDEST_RELEASE, is_meant_as_release
from ort_bisect.check_names import CheckName
from ort_bisect.commands.checking import open_for_checks
from ort_bisect.commands.stored_run import StoredRun, describe_run
from ort_bisect.errors import BadRequest, CannotMeasure
from ort_bisect.measure.essential import require_one_to_run, require_testable
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.narrow.new_warnings import note_new_warnings
from ort_bisect.narrow.survey import ReleaseSurvey
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.question import Question
from ort_bisect.verdict.of_trend import Trend, TrendVerdict
from ort_builds.errors import Unavailable
from ort_profiles.store import Store


def trend(
    first: str | None = None,
    last: str | None = None,
    *,
    options: Options | None = None,
    progress: Progress | None = None,
) -> Trend:
    """By default from the oldest release to the newest."""
    options, progress, notes = options or Options(), progress or Progress(), Notes()
    if options.find_fix or options.bad_workload:
        raise BadRequest("`trend` marks steps both ways, in one workload. Leave out --find-fix and --bad-workload.")
    given = [text for text in (first, last) if text]
    with open_for_checks(options, progress, notes, given) as (options, installer, workloads, goal):
        if others := goal.required - {goal.metric.check, CheckName.OUTPUTS}:
            raise BadRequest(f"`trend` ranks by one metric. For {min(others)}, run it again with that --metric.")
        targets = _targets(installer.sources, first, last, notes)
        releases = [Trial(target.candidate, target.python, workloads[0]) for target in targets]
        ends = [releases[0], releases[-1]]
        setup = describe_run("trend", Question(given, options), goal, [*ends, *releases], installer, progress)

        with Store.open(options.db) as store:
            stored = StoredRun(store, setup)
            sampler = Sampler(installer, ends, stored.add_samples, progress, notes)
            survey = ReleaseSurvey(sampler, goal, releases)
            survey.run()
            if running := survey.running:
                note_new_warnings(sampler, running[0], running[-1], running[1:-1])
            if not (survey.running or survey.ran_out_of_time):
                require_one_to_run(ends, sampler.log)
                require_testable([releases[-1], releases[0]], sampler.log)
            return Trend(**vars(stored.save(TrendVerdict(survey).result(), sampler)), unit=setup.unit)


def _targets(sources: Sources, first: str | None, last: str | None, notes: Notes) -> list[Target]:
    """Each release once, on the Python that spans the most of the range."""
    for text in (text.strip() for text in (first, last) if text):
        is_wheel = is_meant_as_release(text) or text.endswith(".whl")
        if not is_wheel or sources.candidate(text).commit:
            raise BadRequest(f"`trend` ranks releases, and '{text}' is none. For commits, use `compare`.")
    if not (first and last):
        usable = _usable_releases(sources)
        first, last = first or usable[0], last or usable[-1]
    older, newer = sources.candidate(first), sources.candidate(last)
    if older == newer:
        raise BadRequest(f"there is only {older} to rank. Give an older release first, and then a newer one.")
    if older.version and newer.version and older.version > newer.version:
        first, last = last, first
    line = release_line(sources, first, last, notes)
    return [target for at, target in enumerate(line) if not at or target.candidate != line[at - 1].candidate]


def _usable_releases(sources: Sources) -> list[str]:
    """Those with a wheel for the Python that was asked for, or else from the oldest for which one can be had."""
    catalog = sources.catalog
    releases = [Candidate.of_release(version, catalog) for version in catalog.releases if version >= OLDEST_RELEASE]
    if python := sources.pythons.settled:
        releases = [each for each in releases if Target(each, python).wheel]
    for at, release in enumerate(releases):
        with suppress(BadRequest, Unavailable):
            sources.pythons.for_comparing([release])
            return [each.name for each in releases[at:]]
    why = f"the package index cannot be used ({catalog.offline})" if catalog.offline else "none has a wheel for it"
    raise CannotMeasure(f"no release of {catalog.package} can run on this machine and Python: {why}. Try --wheels.")
