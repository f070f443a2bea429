"""What goes into a bundle beside the run and its profiles."""

import json
from dataclasses import asdict
from pathlib import Path

from ort_bisect.errors import BadRequest
from ort_bisect.share.allowed import WORKLOAD_FILES, read_plans, safe_plan
from ort_bisect.share.models import load_model, randomise_weights
from ort_bisect.share.report.content import Content
from ort_bisect.share.report.issue import markdown_report
from ort_bisect.share.report.page import html_report
from ort_bisect.share.repro import repro_files
from ort_bisect.share.selection import Shared
from ort_bisect.share.workload_file import workload_toml
from ort_harness import builtin
from ort_profiles.records import Run


def bundle_files(shared: Shared) -> dict[str, bytes]:
    content = Content(shared)
    texts = {
        "report.html": html_report(content),
        "issue.md": markdown_report(content),
        "findings.json": json.dumps({"findings": [asdict(finding) for finding in shared.findings]}, indent=1),
        **{name: workload_toml(plan) for name, plan in zip(WORKLOAD_FILES, content.plans, strict=False)},
        **repro_files(content.plans),
    }
    return {name: text.encode(errors="replace") for name, text in texts.items()} | _builtin_models(content)


def own_models(run: Run, *, random_weights: bool) -> dict[str, bytes]:
    """The user's models, by their place in the bundle."""
    if run.imported:
        raise BadRequest("This run came in a bundle, so its models are not on this machine. Leave out that option.")
    models = {}
    for number, plan in enumerate(read_plans(run.setup)):
        for stage, safe_stage in zip(plan.stages, safe_plan(plan, number).stages, strict=True):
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
