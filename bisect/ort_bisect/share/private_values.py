"""Gathers the private values of a run and its profiles, so that they are hidden wherever else they turn up."""

import json
from collections.abc import Iterator, Sequence

from ort_bisect.question import read_question
from ort_bisect.share.allowed import read_plans
from ort_bisect.share.harmless_options import is_harmless
from ort_bisect.share.redaction import Redactor
from ort_bisect.share.safe_profiles import private_settings
from ort_profiles.records import Run
from ort_profiles.slices import Profile


def redactor_for(run: Run | None, profiles: Sequence[Profile]) -> Redactor:
    values = [value for profile in profiles for value in private_settings(profile).values()]
    if run is None:
        return Redactor(values)
    values += [part for value in _private_values(run) for part in (value, value.partition("=")[2])]
    errors = [sample.error for sample in run.samples]
    errors += [candidate.untestable for candidate in run.result.candidates] if run.result else []
    # A variable may well hold the name of a stage or a release, which is shared as such.
    shared = {run.setup.good, run.setup.bad, *(sample.candidate for sample in run.samples)}
    for stage in (stage for plan in read_plans(run.setup) for stage in plan.stages):
        shared |= {stage.name, *stage.providers, *stage.outputs, *(each.name for each in stage.inputs)}
    shared |= {*run.setup.settings.values(), *run.setup.machine.values()}
    return Redactor(set(values) - shared, filter(None, errors), json.dumps([run.setup.arguments, run.setup.workloads]))


def _private_values(run: Run) -> Iterator[str]:
    options = read_question(run.setup).options
    yield from (*options.build_flags, options.build_command or "", options.build_in or "", options.scheduler or "")
    for plan in read_plans(run.setup):
        yield from plan.command
        yield from (value for name, value in plan.env.items() if not is_harmless(f"env.{name}", value))
        for stage in plan.stages:
            for given in (stage.config_entries, *stage.provider_options.values()):
                yield from (value for key, value in given.items() if not is_harmless(key, value))
