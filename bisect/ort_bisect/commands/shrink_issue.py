"""The issue that `shrink` writes for upstream: the confirmed run's report, with a script that shows the same."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ort_bisect.change import Change
from ort_bisect.commands.try_script import ScriptTrial
from ort_bisect.measure.sampler import Sampler
from ort_bisect.share.allowed import read_plans
from ort_bisect.share.report.content import Content
from ort_bisect.share.report.issue import markdown_report
from ort_bisect.share.script.reproduction import Reproduction
from ort_bisect.share.script.source import SCRIPT_FILE, Script, building_script, loading_script, seconds_per_item
from ort_bisect.share.selection import select
from ort_bisect.shrink.piece import ISSUE_FILE, WORKLOAD_FILE
from ort_bisect.shrink.result import Size
from ort_bisect.shrink.single_calls import is_fed_own_data
from ort_bisect.shrink.wording import describe_size
from ort_bisect.verdict import wording
from ort_bisect.verdict.outcome import Outcome
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import UPSTREAM
from ort_common.sentences import Sentence, joined, public, say
from ort_harness.plan import InputPlan, Plan
from ort_harness.workload.file_keys import read_table

_BUILDS = "holds the nodes, single numbers, shapes, and the ranges of other values"
NO_REPOSITORY = (
    f"To have {ISSUE_FILE} list the likeliest commits, give --repo a clone of ONNX Runtime, or {UPSTREAM} to make one."
)


@dataclass(frozen=True)
class Issue:
    files: dict[str, bytes]
    holds: dict[str, str]
    """What each of the files holds."""
    notes: list[str]


class IssueWriter:
    def __init__(self, sampler: Sampler, change: Change, before: Size, db: Path) -> None:
        """`change` is that of the whole workload."""
        self._sampler, self._change, self._before, self._db = sampler, change, before, db

    def issue(self, outcome: Outcome, folder: Path, after: Size) -> Issue:
        """`outcome` is the stored comparison of the files in `folder`."""
        selection = select(self._db, outcome.run, [])
        assert selection.run and selection.run.result
        (plan,) = read_plans(selection.run.setup)
        how = _with_written_paths(plan, folder), outcome.metric, seconds_per_item(selection.run)
        building = building_script(*how, folder, has_private_inputs=is_fed_own_data(self._change.good.workload.plan))
        scripts = [_with_weights(each, folder) for each in (building, loading_script(*how)) if each]
        ratio = outcome.steps[0].ratio if outcome.steps else None
        reproduction = ScriptTrial(self._sampler, self._change, ratio, folder).best_of(scripts)

        called = "this pipeline" if after.stages > 1 else "this model"
        summary = outcome.summary.with_texts(lambda text: called if text == WORKLOAD_FILE else text)
        run = replace(selection.run, result=replace(selection.run.result, summary=summary))
        shared = replace(selection, run=run).shared(hide_names=False)
        origin = shared.redactor.sentence(self._origin()) if after != self._before else ""
        text = markdown_report(Content(shared), reproduction, origin=origin, is_shrunk=True)
        files, holds = {ISSUE_FILE: text}, {ISSUE_FILE: "a report to paste into upstream's issue form"}
        if reproduction:
            files[SCRIPT_FILE] = reproduction.script.text.encode()
            holds[SCRIPT_FILE] = (
                f"its script, which {'loads the files above' if reproduction.script.files else _BUILDS}"
            )
        return Issue(files, holds, [*_notes(reproduction), *self._why_no_commits()])

    def _why_no_commits(self) -> list[str]:
        try:
            return [] if self._sampler.installer.sources.repository_at_hand() else [NO_REPOSITORY]
        except (Unavailable, BadCandidate) as error:
            return [f"{ISSUE_FILE} lists no likeliest commits, since {error}"]

    def _origin(self) -> Sentence:
        """What the whole loses, without its name."""
        change, noun = self._change, "pipeline" if self._before.stages > 1 else "model"
        plan = replace(change.good.workload.plan, name=f"the whole {noun}", builtin=False)
        workload = replace(change.good.workload, plan=plan)
        unnamed = replace(
            change, good=replace(change.good, workload=workload), bad=replace(change.bad, workload=workload)
        )
        size = public(describe_size(self._before.nodes, self._before.stages))
        return joined([say("This was cut from {size}.", size=size), wording.verdict(unnamed, self._sampler.log)])


def _with_weights(script: Script, folder: Path) -> Script:
    """A large model has its weights in a file of their own."""
    weights = [f"{name}.data" for name in script.files if (folder / f"{name}.data").exists()]
    return replace(script, files=[*script.files, *weights])


def _with_written_paths(plan: Plan, folder: Path) -> Plan:
    """A loaded plan holds absolute paths, and copies of its inputs."""

    def as_written(given: InputPlan, table: Mapping[str, Any]) -> InputPlan:
        files = table.get("inputs", {}).get(given.name, {}).get("file", [])
        first, *more = [files] if isinstance(files, str) else files or [None]
        return replace(given, file=first, more_files=more)

    stages = [
        replace(stage, model=table.get("model"), inputs=[as_written(each, table) for each in stage.inputs])
        for stage, table in zip(plan.stages, read_table(folder / WORKLOAD_FILE)["stage"], strict=True)
    ]
    return replace(plan, stages=stages)


def _notes(reproduction: Reproduction | None) -> Iterator[str]:
    if not reproduction:
        yield f"No short script can do what {WORKLOAD_FILE} does, so attach its bundle to {ISSUE_FILE}."
    elif not reproduction.printed:
        yield f"There was no time to run {SCRIPT_FILE}. Raise --max-time, or run it yourself before you post it."
    elif not reproduction.shows_it:
        yield f"{SCRIPT_FILE} did not show the regression, as {ISSUE_FILE} says, so attach the bundle to that."
    elif reproduction.script.files:
        yield f"{ISSUE_FILE} needs these files attached: {', '.join(reproduction.script.files)}."
