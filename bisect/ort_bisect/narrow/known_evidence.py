"""Evidence that needs no process: that of `--evidence`, of an earlier run, and of the workload's models."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from ort_bisect.options import Options
from ort_bisect.suspects import Evidence
from ort_bisect.suspects.nodes import attribute_words
from ort_common.sentences import private
from ort_harness.errors import BadWorkload
from ort_harness.model.files import read_model
from ort_harness.model.walk import all_nodes
from ort_harness.plan import Plan
from ort_profiles import runs
from ort_profiles.diff import diff
from ort_profiles.errors import BadData, StoreUnavailable
from ort_profiles.findings.kind import OperatorCode
from ort_profiles.findings.kinds import pointer_of
from ort_profiles.importing import open_profile
from ort_profiles.records import RunSetup
from ort_profiles.store import Store


@dataclass(frozen=True)
class StepEvidence:
    good: str
    bad: str
    """Candidates' names."""
    profiles: tuple[str, str] | None
    evidence: Evidence

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self, enc_hook=str))


def stored_evidence(db: Path) -> Iterator[tuple[int, RunSetup, list[StepEvidence]]]:
    """That of each run in the store, with the run's id and setup, newest first. None without a store that opens."""
    try:
        with Store.open(db, create=False) as store:
            stored = runs.load_evidence(store)
    except (BadData, StoreUnavailable):
        return
    for run_id, setup, steps in stored:
        yield run_id, setup, msgspec.convert(steps, list[StepEvidence], dec_hook=lambda _, text: private(text))


def given_evidence(options: Options) -> Evidence | None:
    """Two profiles of a stored run stand for all that it knew of their step."""
    if not options.evidence:
        return None
    for _, _, steps in stored_evidence(options.db):
        for step in (step for step in steps if step.profiles == tuple(options.evidence)):
            return step.evidence
    return Evidence(diff(*(open_profile(options.db, name) for name in options.evidence)))


def with_attributes(evidence: Evidence, plan: Plan) -> Evidence:
    """With the attributes of the nodes that its findings name, or else of all nodes of those operators."""
    pointers = [each for each in map(pointer_of, evidence.findings) if isinstance(each, OperatorCode)]
    if evidence.attributes or not pointers:
        return evidence
    nodes = []
    for model in {stage.model for stage in plan.stages if stage.model}:
        with suppress(BadWorkload):
            nodes += all_nodes(read_model(Path(model)))
    attributes = {}
    for pointer in pointers:
        alike = [node for node in nodes if node.op_type == pointer.op_type]
        attributes[pointer.op_type] = attribute_words([node for node in alike if node.name in pointer.nodes] or alike)
    return replace(evidence, attributes=attributes)
