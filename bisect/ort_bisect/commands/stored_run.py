"""A run in the store, from its question to its result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ort_bisect.candidates.installer import Installer
from ort_bisect.change import Change, Goal
from ort_bisect.commands.other_metrics import other_metric_notes
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.narrow.known_evidence import StepEvidence
from ort_bisect.progress import Progress
from ort_bisect.question import Question
from ort_bisect.share.measured_files import with_checksums
from ort_bisect.verdict.outcome import Outcome
from ort_bisect.verdict.tables import about_stages_alone, side_by_side
from ort_builds.cache.inventory import recent_sha256
from ort_builds.credentials import without_credentials
from ort_common.sentences import HIDDEN, Field, Privacy, joined
from ort_harness.failure.cleaning import in_orts_words, is_of_ort
from ort_harness.inputs.wording import describe_inputs
from ort_harness.plan import Plan
from ort_harness.process.library import vocabulary_of
from ort_harness.process.machine import describe_machine
from ort_profiles import runs
from ort_profiles.records import CandidateLevel, Result, RunSetup, Sample
from ort_profiles.store import Store
from ort_profiles.text import map_texts


def describe_run(
    command: str, question: Question, goal: Goal, trials: Sequence[Trial], installer: Installer, progress: Progress
) -> RunSetup:
    """The run's setup, which is also told to the user. The first two of `trials` are its good and bad."""
    options, versions = question.options, [installer.versions(trial.target) for trial in trials]
    plans = [workload.plan for workload in dict.fromkeys(trial.workload for trial in trials)]
    settings = {
        "workload": " and ".join(plan.name for plan in plans),
        "package": installer.catalog.package,
        **{name: ", ".join(dict.fromkeys(each[name] for each in versions)) for name in ("python", "numpy")},
        "threads": ", ".join(dict.fromkeys(count for plan in plans for count in _threads(plan))),
        "min_effect": f"{goal.percent:g}",
    }
    workload, python, numpy = settings["workload"], settings["python"], settings["numpy"]
    progress.say(f"Device: {installer.device}. Workload: {workload}. Python {python}, numpy {numpy}.")
    for line in dict.fromkeys(line for plan in plans if not plan.builtin for line in describe_inputs(plan)):
        progress.say(f"  input {line}")
    return RunSetup(
        command=command,
        good=trials[0].label,
        bad=trials[1].label,
        metric=options.metric,
        unit=goal.metric.unit,
        device=installer.device.name,
        arguments=list(options.arguments) or [command, *question.candidates],
        machine=describe_machine(),
        settings=settings,
        workloads=list(map(with_checksums, plans)),
        question=question.as_json(),
    )


def _threads(plan: Plan) -> list[str]:
    options = [stage.session_options for stage in plan.stages if stage.model]
    options += [plan.session_changes.session_options] if plan.session_changes else []
    counts = [each.get("intra_op_num_threads") for each in options]
    return [str(count or "default") for count in (plan.global_thread_pool or [])[:1] or counts or [None]]


class StoredRun:
    """Writes one run to the store, without the credentials of any URL in it."""

    def __init__(self, store: Store, setup: RunSetup) -> None:
        self._store, self._setup = store, setup
        self._evidence: list[dict[str, Any]] = []
        self.id = runs.start_run(store, map_texts(without_credentials, setup))

    def add_samples(self, samples: Sequence[Sample]) -> None:
        with self._store.transaction():
            for sample in samples:
                runs.add_sample(self._store, self.id, map_texts(without_credentials, sample))

    def add_evidence(self, steps: Sequence[StepEvidence]) -> None:
        """It is written with the result."""
        self._evidence += [map_texts(without_credentials, step.as_json()) for step in steps]

    def finish(self, result: Result, changes: Sequence[Change], sampler: Sampler) -> Outcome:
        """Each change gets a table. The first is the one that the result describes."""
        first, log = changes[0], sampler.log
        comparisons = [side_by_side(change, log) for change in changes]
        steps = list(result.steps)
        if steps and (alone := about_stages_alone(comparisons[0].rows)):
            steps[0] = replace(steps[0], note=joined([alone, steps[0].note]))
        for note in other_metric_notes(changes, log.samples(), self._setup.question["options"]["arguments"]):
            sampler.notes.add(note)
        sides = first.good.label, first.bad.label
        result = replace(result, steps=steps, sides=sides, profiles=first.profiles, comparisons=comparisons)
        return self.save(result, sampler)

    def save(self, result: Result, sampler: Sampler) -> Outcome:
        log = sampler.log
        wheels = {trial.label: sampler.installer.wheels.get(trial.target) for trial in log.ready()}
        for note in result.notes:
            sampler.notes.add(note)
        result = replace(
            result,
            builds=sampler.budget.builds,
            processes=len(log.samples()),
            notes=[note.with_fields(partial(_with_shareable_error, sampler)) for note in sampler.notes.texts],
            candidates=[_with_wheel(level, wheels.get(level.name)) for level in result.candidates],
        )
        result = map_texts(without_credentials, result)
        runs.finish_run(self._store, self.id, result, self._evidence)
        setup = {name: getattr(self._setup, name) for name in ("metric", "device", "machine", "settings")}
        return Outcome(**vars(result), **setup, run=self.id)


def _with_shareable_error(sampler: Sampler, field: Field) -> Field:
    """Reports show ONNX Runtime's own errors in its own words, which only its library can tell from the user's."""
    failed = [trial for trial in sampler.log.laid_out() if sampler.log.failures(trial) and sampler.log.is_ready(trial)]
    if not (failed and field.privacy is Privacy.PRIVATE and field.instead == HIDDEN and is_of_ort(field.text)):
        return field
    vocabulary = vocabulary_of(sampler.installer.runtime(failed[-1].target))
    return replace(field, instead=in_orts_words(field.text, vocabulary))


def _with_wheel(level: CandidateLevel, wheel: Path | None) -> CandidateLevel:
    return replace(level, wheel=wheel.name, sha256=recent_sha256(wheel)) if wheel and wheel.exists() else level
