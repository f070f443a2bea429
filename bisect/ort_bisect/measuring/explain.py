"""Profiles two candidates in runs of their own, stores the profiles, and says what differs."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from ort_bisect.candidates.naming import Candidate
from ort_bisect.job import Job
from ort_bisect.measuring.lab import Lab
from ort_bisect.measuring.output_check import on_gpu, output_findings
from ort_builds import machine_lock
from ort_harness import gpu
from ort_harness.capture import Capture, capture
from ort_harness.errors import OutOfTime, ProcessFailed
from ort_profiles.diff import diff, diff_profiles
from ort_profiles.errors import BadData
from ort_profiles.importing import import_profile, open_profile
from ort_profiles.nsys import HOW_TO_GET_NSYS, find_nsys
from ort_profiles.records import Finding, GpuReading, ProfileContext, ProfileFile, StageProviders

CAPTURES_WITHOUT_NSIGHT = 3
ABOUT_SPEED = ("slower-op", "slower-kernel")


@dataclass(frozen=True)
class Explanation:
    findings: list[Finding] = field(default_factory=list)
    profiles: tuple[str, str] | None = None


def read_evidence(job: Job) -> list[Finding]:
    if not job.options.evidence:
        return []
    profiles = [open_profile(job.options.db, name) for name in job.options.evidence]
    return diff(*(reversed(profiles) if job.options.find_fix else profiles))


class Explainer:
    def __init__(self, lab: Lab, given_evidence: list[Finding]) -> None:
        self.lab, self.job = lab, lab.job
        self.given_evidence = given_evidence
        self._profiles: dict[Candidate, str] = {}

    def explain(
        self, good: Candidate, bad: Candidate, *, ratio: float | None = None, worse: bool = True
    ) -> Explanation:
        """`ratio` is the measured one. Unless `worse`, one profile's operator times are taken for noise."""
        first, findings = self.lab.first, []
        if good in first and bad in first:
            findings = output_findings(self.job, (good, first[good]), (bad, first[bad]), self.lab.unstable_outputs)
        if not self._profile([good, bad]):
            return Explanation(findings)
        names = (self._profiles[good], self._profiles[bad])
        if self.job.options.find_fix and worse:
            self.job.note(f"The findings say what gets worse on going back from {bad} to {good}.")
            names, ratio = (names[1], names[0]), ratio and 1 / ratio
        about_speed = worse and self.job.metric.is_speed
        found = diff_profiles(self.lab.store, *names, measured_ratio=ratio if about_speed else None)
        found = [finding for finding in found if about_speed or finding.kind not in ABOUT_SPEED]
        # A change of device explains everything else. A changed output leads only where no slowdown needs explaining.
        leading = [each for each in found if each.kind == "provider-fallback" or about_speed]
        ordered = [*leading, *findings, *(each for each in found if each not in leading)]
        return Explanation(ordered, (self._profiles[good], self._profiles[bad]))

    @cached_property
    def _nsys(self) -> Path | None:
        if self.job.device == "cpu" or not gpu.describe():
            return None
        nsys = find_nsys()
        if not nsys:
            self.job.note(f"Nsight Systems would add kernel times, streams and overlap. {HOW_TO_GET_NSYS}")
        return nsys

    def _profile(self, candidates: list[Candidate]) -> bool:
        """Whether all of them have a stored profile."""
        job, lab = self.job, self.lab
        if job.metric.name == "crash" or any(c not in lab.runtimes or c in lab.untestable for c in candidates):
            return False
        if job.plans[0].command and not self._nsys:
            job.note(
                "A command's sessions cannot be profiled from outside. Turn on ORT's profiling in it, then use `diff`."
            )
            return False
        captures: dict[Candidate, list[Capture]] = {c: [] for c in candidates if c not in self._profiles}
        try:
            with machine_lock.timing():
                for _ in range(1 if self._nsys or not job.metric.is_speed else CAPTURES_WITHOUT_NSIGHT):
                    for candidate, taken in captures.items():
                        job.progress.doing(f"profiling {candidate}")
                        plan, limits = job.plans[candidate.workload], lab.limits(candidate)
                        nsys = (
                            self._nsys
                            if candidate not in lab.first or plan.command or on_gpu(lab.first[candidate])
                            else None
                        )
                        taken.append(capture(plan, lab.runtimes[candidate], limits, job.scratch, nsys))
            for candidate, taken in captures.items():
                # Noise only ever adds time, so the fastest process is the cleanest.
                self._profiles[candidate] = self._store(
                    candidate, min(taken, key=lambda c: c.measurement.figures["time"])
                )
        except OutOfTime:
            job.note("There was no time left for profiles.")
        except (ProcessFailed, BadData) as error:
            job.note(f"No profiles could be had: {str(error).rstrip('.')}.")
        return all(candidate in self._profiles for candidate in candidates)

    def _store(self, candidate: Candidate, taken: Capture) -> str:
        measurement, plan = taken.measurement, self.job.plans[candidate.workload]
        if taken.nsight_problem:
            self.job.note(f"Nsight Systems gave no profile: {taken.nsight_problem.rstrip('.')}.")
        files = [
            ProfileFile(Path(profile["path"]), stage, profile["origin_ns"], profile["warmup_runs"])
            for stage, profile in measurement.profiles.items()
        ]
        if taken.nsight_export:
            files.append(ProfileFile(taken.nsight_export, warmup_runs=None if plan.command else 0))
        environments = self.lab.runtimes.environments(candidate)
        versions = {"python": environments.python.full_version, "numpy": str(environments.numpy.version)}
        context = ProfileContext(
            candidate=candidate.label,
            settings=measurement.settings | versions,
            providers={
                s.name: StageProviders(s.providers, measurement.providers[s.name]) for s in plan.stages if s.model
            },
            gpu=[GpuReading(**asdict(reading)) for reading in measurement.gpu],
        )
        name = f"run{self.lab.run_id}-{candidate}"
        return import_profile(self.lab.store, name, files, context=context, run_id=self.lab.run_id)
