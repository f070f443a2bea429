"""A run's workloads, and what of them may be shared."""

import re
from pathlib import PurePosixPath

import msgspec

from ort_bisect.sharing.redaction import HIDDEN, option_value, variable_value
from ort_harness.plan import InputPlan, Plan, StagePlan
from ort_profiles.errors import BadData
from ort_profiles.records import RunSetup

_INDEX_REQUIREMENT = re.compile(r"[\w.-]+(\[[\w,-]+\])?([<>=!~]=?[\w.*]+,?)*")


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
