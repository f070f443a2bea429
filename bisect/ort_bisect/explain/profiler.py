"""Profiles trials in processes of their own, and stores the profiles."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ort_bisect.change import Change
from ort_bisect.measure.differences import on_gpu
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.metrics.time import TIME
from ort_bisect.measure.new_lengths import profiled_phase
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.time_in_sessions import PER_CALL
from ort_bisect.measure.trial import Trial
from ort_bisect.search.model import CHANGED
from ort_builds.credentials import without_credentials
from ort_common.sentences import joined, private, public, reason, say
from ort_harness.errors import OutOfTime, ProcessFailed
from ort_harness.process import gpu
from ort_harness.process.capture import Capture, capture
from ort_harness.runner.common.decoders import FIRST_TOKEN
from ort_profiles.errors import BadData
from ort_profiles.importing import import_profile
from ort_profiles.nsys import HOW_TO_GET_NSYS, find_nsys
from ort_profiles.records import GpuReading, ProfileContext, ProfileFile, StageProviders
from ort_profiles.store import Store
from ort_profiles.text import map_texts

MOST_CAPTURES, MOST_CAPTURES_OF_LARGE = 3, 2
SECONDS_FOR_IMPORTING = 3
"""After the deadline, so that profiles which were taken in time are not thrown away."""
LARGE_RATIO = 1.5
CLEAN = 1.15
"""A capture that takes no more than this over the trial's samples needs no other."""
NO_PROFILES = say("The command made no session that could be seen, so there are no profiles.")


class Profiler:
    def __init__(self, sampler: Sampler, store: Store, run_id: int | None) -> None:
        self._sampler, self._log, self._notes = sampler, sampler.log, sampler.notes
        self._store, self._run_id = store, run_id
        self._names: defaultdict[str | None, dict[Trial, str]] = defaultdict(dict)
        """By the phase that was followed."""

    def profiles(self, change: Change) -> tuple[str, str] | None:
        """The stored names of both sides' profiles. Each trial is profiled once, or once for each phase."""
        trials, names = [change.good, change.bad], self._names[profiled_phase(change.goal.metric)]
        if not change.goal.metric.is_profiled or not all(map(self._log.is_usable, trials)):
            return None
        unseen = [
            trial
            for trial in trials
            if self._log.have_run(trial) and not self._log.first_process(trial).measurement.stages
        ]
        if unseen and not self._nsys:
            problem = self._sampler.installer.runtime(unseen[0].target).library_problem
            self._notes.add(joined([NO_PROFILES, private(problem or "")]))
            return None
        try:
            self._profile(change, [trial for trial in trials if trial not in names])
        except OutOfTime:
            self._notes.add(say("There was no time left for profiles."))
        except (ProcessFailed, BadData) as error:
            self._notes.add(say("No profiles could be had: {error}.", error=reason(error)))
        return (names[change.good], names[change.bad]) if names.keys() >= set(trials) else None

    def _profile(self, change: Change, trials: Sequence[Trial]) -> None:
        metric, ratio = change.goal.metric, change.ratio or 1
        most = MOST_CAPTURES_OF_LARGE if max(ratio, 1 / ratio) >= LARGE_RATIO else MOST_CAPTURES
        if self._nsys or not change.goal.is_about_speed or change.answer not in CHANGED:
            most = 1
        # For a small change, a capture is clean only if its excess could not pass for that change.
        clean = min(CLEAN, max(ratio, 1 / ratio) ** (1 / 3))
        best: dict[Trial, Capture] = {}
        phase = profiled_phase(metric)

        def time_of(taken: Capture) -> float:
            return time_per_item(taken.measurement.figures, phase)

        with TemporaryDirectory(prefix="ort-bisect-") as scratch:
            with suppress(OutOfTime), self._sampler.quiet_machine(), self._sampler.budget.interrupting():
                for trial in chain.from_iterable(repeat(trials, most)):
                    usual = self._log.typical(trial, lambda sample: time_per_item(sample.figures, phase))
                    if trial not in best or time_of(best[trial]) > clean * usual:
                        taken = self._capture(metric, trial, Path(scratch))
                        # Noise only ever adds time, so the fastest process is the cleanest.
                        best[trial] = min(best.get(trial, taken), taken, key=time_of)
            if len(best) < len(trials):
                raise OutOfTime
            with self._sampler.budget.interrupting(grace=SECONDS_FOR_IMPORTING):
                for trial, taken in best.items():
                    self._names[phase][trial] = self._save(trial, taken, phase)

    @cached_property
    def _nsys(self) -> Path | None:
        if not (self._sampler.installer.device.is_gpu and gpu.describe()):
            return None
        nsys = find_nsys()
        if not nsys:
            self._notes.add(
                joined([say("Nsight Systems would add kernel times, streams and overlap."), public(HOW_TO_GET_NSYS)])
            )
        return nsys

    def _capture(self, metric: Metric, trial: Trial, scratch: Path) -> Capture:
        sampler = self._sampler
        first = self._log.first_process(trial).measurement if self._log.have_run(trial) else None
        sampler.progress.doing(f"profiling {trial}")
        nsys = None if first and first.providers and not on_gpu(first) else self._nsys
        runtime = sampler.installer.runtime(trial.target)
        limits = sampler.patience.limits(trial, metric.least_patience)
        plan = trial.workload.plan.making_only(profiled_phase(metric) or FIRST_TOKEN)
        return capture(plan, runtime, limits, scratch, nsys, seen=first)

    def _save(self, trial: Trial, taken: Capture, phase: str | None) -> str:
        measurement = taken.measurement
        if taken.nsight_problem:
            self._notes.add(say("Nsight Systems gave no profile: {problem}.", problem=private(taken.nsight_problem)))
        of_the_phase = {
            stage.name for stage in trial.workload.plan.stages if stage.decoder and phase in stage.decoder.phases
        }
        files = [
            _as_file(stage, profile, phase)
            for stage, sessions in measurement.profiles.items()
            for profile in sessions
            if not phase or stage in of_the_phase or phase in profile.get("phases", ())
        ]
        calls = {name: times["calls"] for name, times in measurement.stages.items() if times.get("calls")}
        if taken.nsight_export:
            files.append(ProfileFile(taken.nsight_export, warmup_runs=None if trial.workload.plan.command else 0))
        context = ProfileContext(
            candidate=trial.label,
            settings=map_texts(without_credentials, measurement.settings)
            | self._sampler.installer.versions(trial.target),
            providers={
                name: StageProviders(asked, measurement.providers[name]) for name, asked in measurement.asked.items()
            },
            calls={file.stage: calls[file.stage] for file in files if file.stage in calls} if phase else calls,
            phase=phase or "",
            gpu=[GpuReading(**asdict(reading)) for reading in measurement.gpu],
        )
        return import_profile(self._store, f"run{self._run_id}-{trial}", files, context=context, run_id=self._run_id)


def _as_file(stage: str, profile: Mapping[str, Any], phase: str | None) -> ProfileFile:
    """A program's session may have made calls of both phases. Its only prompt is then no warm-up."""
    file = ProfileFile(Path(profile["path"]), stage, profile["origin_ns"], profile["warmup_runs"])
    if not (phase and (phases := profile.get("phases"))):
        return file
    has_steady_calls = phase in phases[file.warmup_runs :]
    other_runs = tuple(place for place, each in enumerate(phases) if each != phase)
    return replace(file, warmup_runs=file.warmup_runs if has_steady_calls else 0, other_runs=other_runs)


def time_per_item(figures: Mapping[str, float], phase: str | None = None) -> float:
    """The figure that a profile's time stands for. A program's item is one call of a session."""
    return figures.get(phase or "") or figures.get(PER_CALL.key) or figures.get(TIME.key, 0)
