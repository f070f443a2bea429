"""Decides what goes into a bundle beside the run and its profiles."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from ort_bisect.errors import BadRequest
from ort_bisect.report.content import Content
from ort_bisect.report.issue import markdown_report
from ort_bisect.report.page import html_report
from ort_bisect.sharing.models import load_model, randomise_weights
from ort_bisect.sharing.output_file import replacing
from ort_bisect.sharing.plans import read_plans
from ort_bisect.sharing.repro import repro_script
from ort_bisect.sharing.safe_run import WORKLOAD_FILES
from ort_bisect.sharing.selection import Shared
from ort_bisect.sharing.workload_file import workload_toml
from ort_harness import builtin
from ort_profiles.bundle import write_bundle
from ort_profiles.records import Run


def make_bundle(output: Path, shared: Shared, models: Mapping[str, bytes], attached: Sequence[Path]) -> dict[str, int]:
    """Returns the size of each file inside."""
    content = Content(shared)
    texts = {
        "report.html": html_report(content),
        "issue.md": markdown_report(content),
        "findings.json": json.dumps({"findings": [asdict(finding) for finding in shared.findings]}, indent=1),
        **{name: workload_toml(plan) for name, plan in zip(WORKLOAD_FILES, content.plans, strict=False)},
    }
    if script := repro_script(content.plans):
        texts["repro.py"] = script
    attachments = {f"attached/{path.name}": path for path in attached}
    if len(attachments) < len(attached):
        raise BadRequest("Two attached files have the same name. Rename one.")
    files = {name: text.encode(errors="replace") for name, text in texts.items()} | _builtin_models(content)
    with replacing(output) as draft, draft.open("wb") as file:
        return write_bundle(file, shared.run, shared.profiles, {**files, **models, **attachments})


def own_models(run: Run, shared: Run, *, random_weights: bool) -> dict[str, bytes]:
    """The user's models, by their place in the bundle. `shared` is `run` made safe."""
    if run.imported:
        raise BadRequest("This run came in a bundle, so its models are not on this machine. Leave out that option.")
    models = {}
    for plan, safe_plan in zip(read_plans(run.setup), read_plans(shared.setup), strict=True):
        for stage, safe_stage in zip(plan.stages, safe_plan.stages, strict=True):
            if stage.model and safe_stage.model and not plan.builtin:
                model = load_model(Path(stage.model))
                if random_weights:
                    randomise_weights(model)
                models[safe_stage.model] = model.SerializeToString()
    return models


def _builtin_models(content: Content) -> dict[str, bytes]:
    """Generated again and not read from the plan's paths, which in an imported run could name any file."""
    stages = [stage for plan in content.plans if plan.builtin for stage in plan.stages]
    models = builtin.models(content.run.setup.device) if content.run and stages else {}
    return {
        stage.model: models[stage.name].SerializeToString() for stage in stages if stage.model and stage.name in models
    }
