"""What of a run may leave. Each record is built anew from the fields that are allowed, so a new field stays out."""

import re
from dataclasses import asdict, replace
from pathlib import PureWindowsPath
from typing import Any

import msgspec

from ort_bisect.options import Options
from ort_bisect.question import read_question
from ort_bisect.share.harmless_options import is_harmless
from ort_bisect.share.redaction import Redactor
from ort_common.sentences import HIDDEN
from ort_harness.plan import InputPlan, Plan, StagePlan
from ort_profiles.errors import BadData
from ort_profiles.records import Run, RunSetup, Sample
from ort_profiles.text import AnyRecord, map_texts

MOST_GIVEN_VALUES = 16
FAILED = "failed"
WORKLOAD_FILES = {"workload": "workload.toml", "bad_workload": "bad-workload.toml"}

_MACHINE_FACTS = ("id", "os", "cpu", "instructions", "cores", "memory", "gpu", "driver")
_SETTINGS = ("workload", "package", "python", "numpy", "threads", "min_effect")
_OPTIONS = (
    "min_effect fail_on threads python max_builds find_fix releases_only gpu_arch full_builds operators no_remedies"
    " one_at_a_time gcc"
)
_PLAIN_ARGUMENT = re.compile(r"\w[\w.,;:+-]*")
_INDEX_REQUIREMENT = re.compile(r"[\w.-]+(\[[\w,-]+\])?([<>=!~]=?[\w.*]+,?)*")


def only(record: AnyRecord, kept: str, **cleaned: object) -> AnyRecord:
    """A record with the fields named in `kept` as they are, those of `cleaned`, and defaults for the rest."""
    return type(record)(**{name: getattr(record, name) for name in kept.split()}, **cleaned)


def safe_run(run: Run, redactor: Redactor) -> Run:
    """A run without its result, which `safe_result` cleans."""
    samples = [_safe_sample(sample, redactor) for sample in run.samples]
    return only(run, "id started_at imported", setup=_safe_setup(run, redactor), samples=samples, result=None)


def without_suffix(label: str) -> str:
    """The candidate that a label such as `1.23.2 (int8.onnx)` names."""
    return label.partition(" (")[0]


def _safe_setup(run: Run, redactor: Redactor) -> RunSetup:
    setup, (candidates, options) = run.setup, _safe_question(run, redactor)
    return only(
        setup,
        "command metric unit device",
        good=redactor.candidate(setup.good),
        bad=redactor.candidate(setup.bad),
        arguments=[setup.command, *candidates, *(word for each in options.items() for word in _as_arguments(*each))],
        question={"candidates": candidates, "options": options},
        machine={key: redactor.name(setup.machine[key]) for key in _MACHINE_FACTS if key in setup.machine},
        settings={key: redactor.name(value) if key in _SETTINGS else HIDDEN for key, value in setup.settings.items()},
        workloads=[asdict(_safe_plan(plan, number, redactor)) for number, plan in enumerate(read_plans(setup))],
    )


def _safe_question(run: Run, redactor: Redactor) -> tuple[list[str], dict[str, Any]]:
    """The same candidates and options, with the bundle's own workload files."""
    setup, given = run.setup, read_question(run.setup).options
    labels = [setup.good, setup.bad]
    if setup.command == "compare" and run.result and len(run.result.candidates) > 2:
        labels = [candidate.name for candidate in run.result.candidates]
    options: dict[str, Any] = {"device": setup.device, "metric": setup.metric}
    for (name, file), plan in zip(WORKLOAD_FILES.items(), read_plans(setup), strict=False):
        options[name] = None if plan.builtin else file
    options |= {name: value for name in _OPTIONS.split() if _is_plain(value := getattr(given, name))}
    unusual = {name: value for name, value in options.items() if value not in (getattr(Options, name), [])}
    return [redactor.candidate(without_suffix(label)) for label in labels], unusual


def _is_plain(value: object) -> bool:
    return all(_PLAIN_ARGUMENT.fullmatch(str(each)) for each in (value if isinstance(value, list) else [value]))


def _as_arguments(name: str, value: object) -> list[str]:
    option = "-w" if name == "workload" else f"--{name.replace('_', '-')}"
    if isinstance(value, list):
        return [option, ",".join(value)]
    return [option] if value is True else [option, f"{value:g}" if isinstance(value, float) else str(value)]


def _safe_sample(sample: Sample, redactor: Redactor) -> Sample:
    return only(
        sample,
        "block purpose taken_at value figures",
        candidate=redactor.candidate(sample.candidate),
        error=sample.error and FAILED,
        stages={redactor.name(stage): times for stage, times in sample.stages.items()},
        timed_calls=[
            only(each, "span count total durations", stage=each.stage and redactor.name(each.stage))
            for each in sample.timed_calls
        ],
    )


def read_plans(setup: RunSetup) -> list[Plan]:
    try:
        return msgspec.convert(setup.workloads[:2], list[Plan])
    except msgspec.ValidationError as error:
        raise BadData(f"The run's workload cannot be read ({error}). Share its profiles with --profile.") from error


def _safe_plan(plan: Plan, number: int, redactor: Redactor) -> Plan:
    """A plan whose models are named by their place in a bundle. Commands, functions and input files are hidden."""
    folder = "bad-models" if number else "models"
    return only(
        plan,
        "builtin queue_depth global_thread_pool timeout seconds tolerance rate higher_is_better",
        name=redactor.name(PureWindowsPath(plan.name).name),
        stages=[
            _safe_stage(stage, f"{folder}/{redactor.name(_file_stem(plan, stage))}.onnx", redactor)
            for stage in plan.stages
        ],
        command=[HIDDEN] if plan.command else [],
        requests=plan.requests and only(plan.requests, "clients", url=HIDDEN),
        env=_safe_options(plan.env, redactor, prefix="env."),
        packages=[redactor.name(package) for package in plan.packages if is_from_an_index(package)],
    )


def is_from_an_index(package: str) -> bool:
    """Whether a requirement is a name and versions, and so holds no path or URL."""
    return bool(_INDEX_REQUIREMENT.fullmatch(package))


def _file_stem(plan: Plan, stage: StagePlan) -> str:
    is_plain = all(re.fullmatch(r"\w[\w.-]{0,80}", each.name, re.ASCII) for each in plan.stages)
    return stage.name if is_plain else f"stage{plan.stages.index(stage) + 1}"


def _safe_stage(stage: StagePlan, model: str, redactor: Redactor) -> StagePlan:
    return only(
        stage,
        "io_binding callers reload_every single_calls",
        **_names(
            stage, "name outputs device_inputs device_outputs providers disabled_optimizers state decoder", redactor
        ),
        custom_ops=[redactor.name(each) if each.isidentifier() else HIDDEN for each in stage.custom_ops],
        model=stage.model and model,
        function=stage.function and HIDDEN,
        inputs=[_safe_input(each, redactor) for each in stage.inputs],
        provider_options={name: _safe_options(options, redactor) for name, options in stage.provider_options.items()},
        session_options=_safe_options(stage.session_options, redactor),
        config_entries=_safe_options(stage.config_entries, redactor),
    )


def _safe_input(given: InputPlan, redactor: Redactor) -> InputPlan:
    """An input without its data. A few given numbers are a shape or an axis, and stay."""
    is_data = given.file or (given.generated and len(given.generated.values) > MOST_GIVEN_VALUES)
    return only(
        given,
        "container onnx_type guessed",
        **_names(given, "name from_stage from_output", redactor),
        file=HIDDEN if is_data else None,
        generated=None if is_data else given.generated,
        variants={} if is_data else given.variants,
    )


def _names(record: object, fields: str, redactor: Redactor) -> dict[str, object]:
    return {field: map_texts(redactor.name, getattr(record, field)) for field in fields.split()}


def _safe_options(options: dict[str, Any], redactor: Redactor, prefix: str = "") -> dict[str, Any]:
    shown = {key: value if is_harmless(prefix + key, value) else HIDDEN for key, value in options.items()}
    return map_texts(redactor.name, shown)


def runnable(plan: Plan) -> Plan:
    """A plan without the options and variables whose values may not be shared, or have been hidden."""

    def shown(options: dict[str, Any], prefix: str = "") -> dict[str, Any]:
        return {key: value for key, value in options.items() if is_harmless(prefix + key, value)}

    stages = [
        replace(
            stage,
            provider_options={provider: shown(options) for provider, options in stage.provider_options.items()},
            session_options=shown(stage.session_options),
            config_entries=shown(stage.config_entries),
        )
        for stage in plan.stages
    ]
    return replace(plan, stages=stages, env=shown(plan.env, prefix="env."))
