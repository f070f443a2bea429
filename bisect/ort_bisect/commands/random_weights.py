"""Checks that models with random weights still show what the run found."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ort_bisect.commands.compare import compare
from ort_bisect.errors import BadRequest
from ort_bisect.progress import Progress
from ort_bisect.question import Question, read_question
from ort_bisect.share.allowed import WORKLOAD_FILES, read_plans, without_suffix
from ort_bisect.share.workload_file import workload_toml
from ort_builds.user_packages.installed_ort import is_installed_copy
from ort_harness.plan import Plan
from ort_profiles.records import Run, Step


def check_random_weights(run: Run, shared: Sequence[Plan], models: Mapping[str, bytes], progress: Progress) -> None:
    """Compare the run's two sides again, with the run's options, on the models as the bundle will hold them."""
    if not (run.result and run.result.steps and run.result.sides):
        progress.say("The run found no change, so there is nothing to check the random weights against.")
        return
    question = read_question(run.setup)
    sides = [_located(without_suffix(side), question) for side in run.result.sides]
    with tempfile.TemporaryDirectory(prefix="ort-bisect-") as temporary:
        folder = Path(temporary)
        for name, model in models.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(model)
        # The workload files hold what these options did.
        given: dict[str, Any] = {"shapes": {}, "ranges": {}, "packages": ()}
        for option, plan, safe_plan in zip(WORKLOAD_FILES, read_plans(run.setup), shared, strict=False):
            given[option] = folder / WORKLOAD_FILES[option]
            given[option].write_text(workload_toml(_with_models_of(plan, safe_plan)), encoding="utf-8")
        options = replace(question.options, **given, find_fix=False, no_remedies=True, db=folder / "check.db")
        outcome = compare(*sides, options=options, progress=progress)
    if not (outcome.steps and _same_change(run.result.steps[0], outcome.steps[0], options.min_effect)):
        raise BadRequest(
            f"With random weights and generated inputs the change does not show. {outcome.summary} Nothing was "
            "written: share the real models with --models, or none."
        )
    progress.say(f"With random weights: {outcome.summary}")


def _with_models_of(plan: Plan, shared: Plan) -> Plan:
    """The plan with the bundle's models and inputs. Built-in models are public, and stay as they are."""
    stages = [
        replace(
            stage,
            name=safe_stage.name,
            model=stage.model if plan.builtin else safe_stage.model,
            inputs=safe_stage.inputs,
        )
        for stage, safe_stage in zip(plan.stages, shared.stages, strict=True)
    ]
    return replace(plan, stages=stages)


def _located(name: str, question: Question) -> str:
    """The candidate as `compare` takes it. A run knows a wheel only by its file name."""
    if is_installed_copy(name):
        return "installed"
    if not name.endswith(".whl"):
        return name
    places = [*map(Path, question.candidates), *(Path(folder, name) for folder in question.options.wheels)]
    for path in places:
        if path.name == name and path.expanduser().is_file():
            return str(path)
    raise BadRequest(f"Cannot find {name} to check the random weights with. Run this where the search ran.")


def _same_change(found: Step, again: Step, min_effect: float) -> bool:
    if found.ratio is None or again.ratio is None:
        return found.ratio is again.ratio
    # `compare` also calls it a regression when only the outputs differ.
    least = 1 + min_effect / 100
    return again.ratio >= least if found.ratio > 1 else again.ratio <= 1 / least
