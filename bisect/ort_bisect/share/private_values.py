"""Gathers the private values of a run and its profiles, so that they are hidden wherever else they turn up."""

import json
from collections.abc import Iterable, Iterator, Sequence

from ort_bisect.question import read_question
from ort_bisect.share.allowed import read_plans
from ort_bisect.share.harmless_options import is_harmless
from ort_bisect.share.redaction import Redactor
from ort_bisect.share.safe_profiles import private_settings
from ort_bisect.share.stage_names import stage_aliases
from ort_harness.plan import Plan, SessionChanges, StagePlan
from ort_profiles.records import Run
from ort_profiles.slices import Profile


def redactor_for(run: Run | None, profiles: Sequence[Profile], *, hide_names: bool) -> Redactor:
    options = [option for profile in profiles for option in private_settings(profile).items()]
    plans = read_plans(run.setup) if run else []
    stages = stage_aliases(run, plans, profiles, hide_names=hide_names)
    if run is None:
        return Redactor(_spellings(options), hide_names=hide_names, stages=stages)
    options += [option for plan in plans for option in _private_options(plan)]
    secrets = _spellings(options)
    for argument in _private_arguments(run, plans):
        secrets |= {argument, argument.partition("=")[2]}
    # A variable may well hold the name of a stage or a release, which is shared as such.
    shared = {run.setup.good, run.setup.bad, *(sample.candidate for sample in run.samples)}
    for stage in (stage for plan in plans for stage in plan.stages):
        shared |= {stage.name, *stage.providers, *stage.outputs, *(each.name for each in stage.inputs)}
    shared |= {*run.setup.settings.values(), *run.setup.machine.values()}
    paths = json.dumps([run.setup.arguments, run.setup.workloads], ensure_ascii=False)
    return Redactor(secrets - shared, paths, hide_names=hide_names, stages=stages)


def _spellings(options: Iterable[tuple[str, str]]) -> set[str]:
    """A value that is too short to be searched for is still found after its key, as in an experiment's label."""
    return {
        spelling
        for key, value in options
        for spelling in (value, value.partition("=")[2], f"{key.rpartition('.')[2]}={value}")
    }


def _private_options(plan: Plan) -> Iterator[tuple[str, str]]:
    yield from ((name, value) for name, value in plan.env.items() if not is_harmless(f"env.{name}", value))
    sessions: list[StagePlan | SessionChanges] = [*plan.stages, plan.session_changes or SessionChanges()]
    for session in sessions:
        for given in (session.config_entries, *session.provider_options.values()):
            yield from ((key, value) for key, value in given.items() if not is_harmless(key, value))


def _private_arguments(run: Run, plans: Sequence[Plan]) -> Iterator[str]:
    options = read_question(run.setup).options
    yield from options.build_flags
    yield from filter(None, [options.build_command, options.build_in, options.scheduler])
    for plan in plans:
        yield from plan.command
        if requests := plan.requests:
            yield from (requests.url, *requests.headers.values())
            yield from (word for value in requests.headers.values() for word in value.split())
