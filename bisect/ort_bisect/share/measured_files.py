"""Ties a run to the very files that it measured."""

import hashlib
from pathlib import Path
from typing import Any

from ort_builds.cache.entries import file_sha256
from ort_harness.model.external import external_files
from ort_harness.plan import Plan
from ort_profiles.errors import BadData

CHECKSUMS = "sha256"
_NEXT_STEP = "Run the search again, or leave out the models."


def with_checksums(plan: Plan) -> dict[str, Any]:
    """The plan as the store keeps it, with the checksums of its models, weights and inputs."""
    checksums: dict[str, str] = {}
    stages = [] if plan.builtin else plan.stages
    others = {Path(file) for stage in stages for each in stage.inputs for file in each.files}
    for model in {Path(stage.model) for stage in stages if stage.model}:
        content = model.read_bytes()
        checksums[str(model)] = hashlib.sha256(content).hexdigest()
        others.update(external_files(model, content))
    checksums |= {str(path): file_sha256(path) for path in others if path.is_file()}
    return plan.as_json() | {CHECKSUMS: checksums}


def read_measured(path: Path, workload: dict[str, Any]) -> bytes:
    """The file's content, if it is still what the run measured. `workload` is what `with_checksums` gave."""
    if CHECKSUMS not in workload:
        raise BadData(f"This run was stored without checksums, so {path} may not be what it measured. {_NEXT_STEP}")
    if not path.is_file():
        raise BadData(f"The run measured {path}, which is gone. Put it back, or leave out the models.")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != workload[CHECKSUMS].get(str(path)):
        raise BadData(f"{path} has changed since the run measured it. {_NEXT_STEP}")
    return content
