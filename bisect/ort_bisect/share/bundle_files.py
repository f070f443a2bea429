"""What goes into a bundle beside the run and its profiles."""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

from ort_bisect.errors import BadRequest
from ort_bisect.share.allowed import WORKLOAD_FILES, read_plans, runnable
from ort_bisect.share.inputs import missing_inputs
from ort_bisect.share.models import load_model, randomise_weights, redact_model
from ort_bisect.share.report.content import Content
from ort_bisect.share.report.issue import markdown_report
from ort_bisect.share.report.page import html_report
from ort_bisect.share.script.reproduction import Reproduction
from ort_bisect.share.script.source import SCRIPT_FILE, Script, loading_script, seconds_per_item
from ort_bisect.share.selection import Shared
from ort_bisect.share.workload_file import workload_toml
from ort_harness.effort import Effort
from ort_harness.plan import Plan
from ort_harness.process.measure import LAUNCHER, as_job
from ort_harness.workload import builtin
from ort_profiles.records import Run
from ort_profiles.text import printable


def bundle_files(shared: Shared, plans: Sequence[Plan], models: dict[str, bytes]) -> dict[str, bytes]:
    """The files by name. `plans` are the shared ones, and `models` are those of the user's that go in."""
    content = Content(shared, has_models=bool(models), plans=plans)
    plans = list(map(runnable, plans))
    script = _plain_script(content, plans)
    texts = {
        "findings.json": json.dumps({"findings": [asdict(finding) for finding in shared.findings]}, indent=1),
        **{
            name: _caveat(plan) + workload_toml(plan)
            for name, plan in zip(WORKLOAD_FILES.values(), plans, strict=False)
        },
        **({SCRIPT_FILE: script.text} if script else _repro_files(plans)),
    }
    reports = {
        "report.html": html_report(content),
        "issue.md": markdown_report(content, Reproduction(script) if script else None),
    }
    return (
        reports
        | {name: text.encode(errors="replace") for name, text in texts.items()}
        | _builtin_models(content)
        | models
    )


def _caveat(plan: Plan) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(printable(missing_inputs([plan])), 110))


def own_models(run: Run, shared: Shared, *, random_weights: bool) -> dict[str, bytes]:
    """The user's models, by their place in the bundle."""
    if run.imported:
        raise BadRequest("This run came in a bundle, so its models are not on this machine. Leave out that option.")
    models = {}
    for stored, plan, safe_plan in zip(run.setup.workloads, read_plans(run.setup), shared.plans, strict=False):
        for stage, safe_stage in zip(plan.stages, safe_plan.stages, strict=True):
            if stage.model and safe_stage.model and not plan.builtin:
                model = load_model(Path(stage.model), stored)
                redact_model(model, shared.redactor)
                if random_weights:
                    randomise_weights(model)
                models[safe_stage.model] = model.SerializeToString()
    return models


def _plain_script(content: Content, plans: Sequence[Plan]) -> Script | None:
    """For one model that is called in a plain way."""
    if not (content.run and len(plans) == 1 and len(plans[0].stages) == 1):
        return None
    metric = "output" if content.has_only_other_outputs else content.run.setup.metric
    return loading_script(plans[0], metric, seconds_per_item(content.run))


def _repro_files(plans: Sequence[Plan]) -> dict[str, str]:
    """`repro.py`, its jobs and the harness's own runner. Nothing for a workload that has no model."""
    if not (plans and all(any(stage.model for stage in plan.stages) for plan in plans)):
        return {}
    return {
        SCRIPT_FILE: files(__package__).joinpath("repro.py.txt").read_text(encoding="utf-8"),
        "repro.json": json.dumps([as_job(plan, Effort()) for plan in plans], indent=1),
        **_runner_files(),
    }


def _runner_files() -> dict[str, str]:
    runner = LAUNCHER.parent
    paths = [runner / "__init__.py", *sorted(runner.glob("common/**/*.py")), *sorted(runner.glob("pipeline/*.py"))]
    return {f"runner/{path.relative_to(runner).as_posix()}": path.read_text(encoding="utf-8") for path in paths}


def _builtin_models(content: Content) -> dict[str, bytes]:
    """The built-in pipeline's models, generated anew: the paths of an imported run could name any file."""
    stages = [stage for plan in content.plans if plan.builtin for stage in plan.stages]
    models = builtin.models(content.run.setup.device) if content.run and stages else {}
    return {
        stage.model: models[stage.name].SerializeToString() for stage in stages if stage.model and stage.name in models
    }
