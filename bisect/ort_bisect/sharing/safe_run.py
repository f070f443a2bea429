"""A run as it may be shared. Each record is built anew from the fields that are allowed, so a new field stays out."""

import re
from dataclasses import asdict
from pathlib import PurePosixPath

from ort_bisect.sharing.plans import read_plans, safe_plan
from ort_bisect.sharing.redaction import candidate_name, without_local_details
from ort_profiles.records import CandidateLevel, Result, Run, RunSetup, Sample, Step

FAILED = "failed"
UNTESTABLE = "could not be built or run"
WORKLOAD_FILES = ("workload.toml", "bad-workload.toml")

_MACHINE_FACTS = ("id", "os", "cpu", "cores", "memory", "gpu", "driver")
_FLAGS = ("--find-fix", "--releases-only")
_NUMERIC_OPTIONS = ("--min-effect", "--threads", "--python", "--max-builds")
_NUMBER = re.compile(r"[\d.]+%?")


def safe_run(run: Run) -> Run:
    """Its findings and profiles are left for the caller to add."""
    return Run(
        id=run.id,
        started_at=run.started_at,
        setup=_safe_setup(run),
        samples=[_safe_sample(sample) for sample in run.samples],
        result=run.result and _safe_result(run.result),
        imported=run.imported,
    )


def without_suffix(label: str) -> str:
    """The candidate that a label such as `1.23.2 (bad workload)` names."""
    return re.sub(r" \([^()]*\)$", "", label)


def _safe_setup(run: Run) -> RunSetup:
    setup = run.setup
    return RunSetup(
        command=setup.command,
        good=candidate_name(setup.good),
        bad=candidate_name(setup.bad),
        metric=setup.metric,
        unit=setup.unit,
        device=setup.device,
        arguments=_safe_arguments(run),
        machine={key: setup.machine[key] for key in _MACHINE_FACTS if key in setup.machine},
        settings={key: PurePosixPath(value).name if "/" in value else value for key, value in setup.settings.items()},
        workloads=[asdict(safe_plan(plan, number)) for number, plan in enumerate(read_plans(setup))],
    )


def _safe_arguments(run: Run) -> list[str]:
    """The same question, asked of the bundle's own workload file."""
    setup, plans = run.setup, read_plans(run.setup)
    candidates = [setup.good, setup.bad]
    if setup.command == "compare" and run.result and len(run.result.candidates) > 2:
        candidates = [candidate.name for candidate in run.result.candidates]
    arguments = [
        setup.command,
        *(candidate_name(without_suffix(name)) for name in candidates),
        "--device",
        setup.device,
    ]
    if setup.metric != "time":
        arguments += ["--metric", setup.metric]
    for option, file, plan in zip(("-w", "--bad-workload"), WORKLOAD_FILES, plans, strict=False):
        if not plan.builtin:
            arguments += [option, file]
    own = setup.arguments[: setup.arguments.index("--")] if "--" in setup.arguments else setup.arguments
    words = [word for argument in own for word in argument.split("=", 1)]
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in _FLAGS:
            arguments.append(word)
        elif word in _NUMERIC_OPTIONS and _NUMBER.fullmatch(following):
            arguments += [word, following]
    return arguments


def _safe_sample(sample: Sample) -> Sample:
    return Sample(
        candidate=candidate_name(sample.candidate),
        block=sample.block,
        purpose=sample.purpose,
        taken_at=sample.taken_at,
        value=sample.value,
        error=sample.error and FAILED,
        figures=sample.figures,
        stages=sample.stages,
    )


def _safe_result(result: Result) -> Result:
    return Result(
        verdict=result.verdict,
        summary=without_local_details(result.summary),
        steps=[_safe_step(step) for step in result.steps],
        builds=result.builds,
        processes=result.processes,
        candidates=[_safe_candidate(candidate) for candidate in result.candidates],
        sides=result.sides and (candidate_name(result.sides[0]), candidate_name(result.sides[1])),
    )


def _safe_step(step: Step) -> Step:
    ends = candidate_name(step.last_good), candidate_name(step.first_bad)
    return Step(*ends, step.ratio, step.interval, without_local_details(step.note))


def _safe_candidate(candidate: CandidateLevel) -> CandidateLevel:
    return CandidateLevel(
        name=candidate_name(candidate.name),
        kind=candidate.kind,
        subject=without_local_details(candidate.subject),
        ratio=candidate.ratio,
        interval=candidate.interval,
        untestable=candidate.untestable and UNTESTABLE,
    )
