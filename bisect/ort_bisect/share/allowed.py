"""What of a run may leave. Each record is built anew from the fields that are allowed, so a new field stays out."""

import re
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Any

import msgspec

from ort_bisect.options import Options
from ort_bisect.question import read_question
from ort_bisect.share.redaction import HIDDEN, candidate_name, option_value, variable_value, without_local_details
from ort_harness.plan import InputPlan, Plan, StagePlan
from ort_profiles.errors import BadData
from ort_profiles.records import CandidateLevel, Result, Run, RunSetup, Sample, Step

FAILED = "failed"
UNTESTABLE = "could not be built or run"
WORKLOAD_FILES = ("workload.toml", "bad-workload.toml")

_MACHINE_FACTS = ("id", "os", "cpu", "cores", "memory", "gpu", "driver")
_OPTIONS = ("min_effect", "threads", "python", "max_builds", "find_fix", "releases_only")
_NUMBER_OR_FLAG = re.compile(r"[\d.]+|True")
_INDEX_REQUIREMENT = re.compile(r"[\w.-]+(\[[\w,-]+\])?([<>=!~]=?[\w.*]+,?)*")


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
    setup, (candidates, options) = run.setup, _safe_question(run)
    return RunSetup(
        command=setup.command,
        good=candidate_name(setup.good),
        bad=candidate_name(setup.bad),
        metric=setup.metric,
        unit=setup.unit,
        device=setup.device,
        arguments=[setup.command, *candidates, *(word for each in options.items() for word in _as_arguments(*each))],
        question={"candidates": candidates, "options": options},
        machine={key: setup.machine[key] for key in _MACHINE_FACTS if key in setup.machine},
        settings={key: PurePosixPath(value).name if "/" in value else value for key, value in setup.settings.items()},
        workloads=[asdict(safe_plan(plan, number)) for number, plan in enumerate(read_plans(setup))],
    )


def _safe_question(run: Run) -> tuple[list[str], dict[str, Any]]:
    """The same candidates and options, with the bundle's own workload files."""
    setup, given = run.setup, read_question(run.setup).options
    labels = [setup.good, setup.bad]
    if setup.command == "compare" and run.result and len(run.result.candidates) > 2:
        labels = [candidate.name for candidate in run.result.candidates]
    options: dict[str, Any] = {"device": setup.device, "metric": setup.metric}
    for name, file, plan in zip(("workload", "bad_workload"), WORKLOAD_FILES, read_plans(setup), strict=False):
        options[name] = None if plan.builtin else file
    options |= {name: value for name in _OPTIONS if _NUMBER_OR_FLAG.fullmatch(str(value := getattr(given, name)))}
    unusual = {name: value for name, value in options.items() if value != getattr(Options, name)}
    return [candidate_name(without_suffix(label)) for label in labels], unusual


def _as_arguments(name: str, value: object) -> list[str]:
    option = "-w" if name == "workload" else f"--{name.replace('_', '-')}"
    return [option] if value is True else [option, f"{value:g}" if isinstance(value, float) else str(value)]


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
    return Step(*ends, step.ratio, step.interval, without_local_details(step.note), step.stop)


def _safe_candidate(candidate: CandidateLevel) -> CandidateLevel:
    return CandidateLevel(
        name=candidate_name(candidate.name),
        kind=candidate.kind,
        subject=without_local_details(candidate.subject),
        ratio=candidate.ratio,
        interval=candidate.interval,
        untestable=candidate.untestable and UNTESTABLE,
    )


def read_plans(setup: RunSetup) -> list[Plan]:
    try:
        return msgspec.convert(setup.workloads[:2], list[Plan])
    except msgspec.ValidationError as error:
        raise BadData(f"The run's workload cannot be read ({error}). Share its profiles with --profile.") from error


def safe_plan(plan: Plan, number: int) -> Plan:
    """Models are named by their place in a bundle. Commands, functions and input files are only said to exist."""
    folder = "bad-models" if number else "models"
    return Plan(
        name=PurePosixPath(plan.name).name,
        builtin=plan.builtin,
        stages=[_safe_stage(stage, f"{folder}/{_file_stem(plan, stage)}.onnx") for stage in plan.stages],
        queue_depth=plan.queue_depth,
        global_thread_pool=plan.global_thread_pool,
        command=[HIDDEN] if plan.command else [],
        env={name: variable_value(name, value) for name, value in plan.env.items()},
        packages=[package for package in plan.packages if _INDEX_REQUIREMENT.fullmatch(package)],
        timeout=plan.timeout,
        seconds=plan.seconds,
        tolerance=plan.tolerance,
    )


def _file_stem(plan: Plan, stage: StagePlan) -> str:
    is_plain = all(re.fullmatch(r"\w[\w.-]{0,80}", each.name, re.ASCII) for each in plan.stages)
    return stage.name if is_plain else f"stage{plan.stages.index(stage) + 1}"


def _safe_stage(stage: StagePlan, model: str) -> StagePlan:
    return StagePlan(
        name=stage.name,
        model=stage.model and model,
        function=stage.function and HIDDEN,
        inputs=[
            InputPlan(each.name, each.from_stage, each.from_output, each.file and HIDDEN, each.generated)
            for each in stage.inputs
        ],
        outputs=stage.outputs,
        device_outputs=stage.device_outputs,
        providers=stage.providers,
        provider_options={provider: _safe_options(options) for provider, options in stage.provider_options.items()},
        session_options={
            key: value for key, value in stage.session_options.items() if option_value(key, str(value)) != HIDDEN
        },
        config_entries=_safe_options(stage.config_entries),
        io_binding=stage.io_binding,
    )


def _safe_options(options: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in options.items() if option_value(key, value) != HIDDEN}
