"""Profiles the two sides of a change in runs of their own, stores the profiles, and says what differs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.measure.change import Change
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.metrics.time import TIME
from ort_bisect.measure.outputs import on_gpu, output_findings
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial, TrialLog
from ort_bisect.search import Answer
from ort_builds.credentials import without_credentials
from ort_harness import gpu
from ort_harness.capture import Capture, capture
from ort_harness.errors import OutOfTime, ProcessFailed
from ort_profiles.diff import diff_profiles
from ort_profiles.errors import BadData
from ort_profiles.importing import import_profile
from ort_profiles.nsys import HOW_TO_GET_NSYS, find_nsys
from ort_profiles.profiles import load_profile
from ort_profiles.records import GpuReading, ProfileContext, ProfileFile, StageProviders
from ort_profiles.store import Store
from ort_profiles.text import map_texts

CAPTURES_WITHOUT_NSIGHT = 3
ABOUT_SPEED = ("slower-op", "slower-kernel", "slower-overall")
NO_PROFILES = "A command's sessions cannot be profiled from outside. Turn on ORT's profiling in it, then use `diff`."


def _slowdown(change: Change, log: TrialLog) -> float | None:
    """In nanoseconds an item, as the verdict's table has it."""
    if not change.ratio or TIME not in change.goal.metric.figures[:1]:
        return None
    return abs(change.ratio - 1) * log.typical(change.good, lambda sample: sample.figures.get(TIME.key))


class Explainer:
    def __init__(self, sampler: Sampler, store: Store, run_id: int) -> None:
        self._sampler, self._log, self._notes = sampler, sampler.log, sampler.notes
        self._store, self._run_id = store, run_id
        self._profiles: dict[Trial, str] = {}

    def conclude(self, changes: Sequence[Change], most_profiled: int) -> list[Change]:
        """Explains them in the time that was kept for this."""
        self._sampler.budget.reserve(0)
        return [self.explain(change, with_profiles=rank < most_profiled) for rank, change in enumerate(changes)]

    def explain(self, change: Change, *, with_profiles: bool = True) -> Change:
        """The same change with its findings and profiles."""
        good, bad, metric = change.good, change.bad, change.goal.metric
        outputs = output_findings(good, bad, metric, self._log, self._notes)
        if not (with_profiles and self._profile(metric, [good, bad])):
            return replace(change, findings=outputs)
        profiles = names = self._profiles[good], self._profiles[bad]
        is_sought, ratio = change.answer in (None, Answer.STEPS, Answer.CREEP), change.ratio
        if change.goal.find_fix and is_sought:
            self._notes.add(f"The findings say what gets worse on going back from {bad} to {good}.")
            names, ratio = (names[1], names[0]), ratio and 1 / ratio
        # Where the samples show no slowdown, one profile's operator times are noise.
        about_speed = is_sought and metric.is_speed
        measured = (ratio, _slowdown(change, self._log)) if about_speed else (None, None)
        found = diff_profiles(self._store, *names, measured_ratio=measured[0], measured_slowdown=measured[1])
        found = [finding for finding in found if about_speed or finding.kind not in ABOUT_SPEED]
        # A change of device explains everything else. A changed output leads only where no slowdown needs explaining.
        leading = [each for each in found if each.kind == "provider-fallback" or about_speed]
        ordered = [*leading, *outputs, *(each for each in found if each not in leading)]
        return replace(change, findings=ordered, profiles=profiles)

    def operators(self, change: Change) -> set[str]:
        """Those that its profiles show, which are the ones left after optimisation."""
        profiles = [load_profile(self._store, name) for name in change.profiles or ()]
        return {label.op_type for profile in profiles for label in profile.labels if label.op_type}

    @cached_property
    def _nsys(self) -> Path | None:
        if self._sampler.installer.device == "cpu" or not gpu.describe():
            return None
        nsys = find_nsys()
        if not nsys:
            self._notes.add(f"Nsight Systems would add kernel times, streams and overlap. {HOW_TO_GET_NSYS}")
        return nsys

    def _profile(self, metric: Metric, trials: list[Trial]) -> bool:
        """Whether all of them have a stored profile."""
        if not metric.is_profiled or not (self._log.ready - self._log.untestable.keys()).issuperset(trials):
            return False
        if not (self._nsys or all(trial.workload.has_own_profiles for trial in trials)):
            self._notes.add(NO_PROFILES)
            return False
        captures: dict[Trial, list[Capture]] = {trial: [] for trial in trials if trial not in self._profiles}
        try:
            with TemporaryDirectory(prefix="ort-bisect-") as scratch:
                with suppress(OutOfTime), self._sampler.quiet_machine():
                    for trial in list(captures) * (1 if self._nsys or not metric.is_speed else CAPTURES_WITHOUT_NSIGHT):
                        captures[trial].append(self._capture(metric, trial, Path(scratch)))
                if not all(captures.values()):
                    raise OutOfTime
                for trial, taken in captures.items():
                    # Noise only ever adds time, so the fastest process is the cleanest.
                    self._profiles[trial] = self._save(trial, min(taken, key=lambda c: c.measurement.figures["time"]))
        except OutOfTime:
            self._notes.add("There was no time left for profiles.")
        except (ProcessFailed, BadData) as error:
            self._notes.add(f"No profiles could be had: {error}.")
        return all(trial in self._profiles for trial in trials)

    def _capture(self, metric: Metric, trial: Trial, scratch: Path) -> Capture:
        sampler, first = self._sampler, self._log.first.get(trial)
        sampler.progress.doing(f"profiling {trial}")
        nsys = None if first and trial.workload.has_own_profiles and not on_gpu(first) else self._nsys
        runtime = sampler.installer.runtime(trial.target)
        return capture(
            trial.workload.plan, runtime, sampler.patience.limits(trial, metric.least_patience), scratch, nsys
        )

    def _save(self, trial: Trial, taken: Capture) -> str:
        measurement, stages = taken.measurement, trial.workload.plan.stages
        if taken.nsight_problem:
            self._notes.add(f"Nsight Systems gave no profile: {taken.nsight_problem}.")
        files = [
            ProfileFile(Path(profile["path"]), stage, profile["origin_ns"], profile["warmup_runs"])
            for stage, sessions in measurement.profiles.items()
            for profile in (sessions if isinstance(sessions, list) else [sessions])
        ]
        if taken.nsight_export:
            files.append(ProfileFile(taken.nsight_export, warmup_runs=0 if trial.workload.has_own_profiles else None))
        context = ProfileContext(
            candidate=trial.label,
            settings=map_texts(without_credentials, measurement.settings)
            | self._sampler.installer.versions(trial.target),
            providers={s.name: StageProviders(s.providers, measurement.providers[s.name]) for s in stages if s.model},
            gpu=[GpuReading(**asdict(reading)) for reading in measurement.gpu],
        )
        return import_profile(self._store, f"run{self._run_id}-{trial}", files, context=context, run_id=self._run_id)
