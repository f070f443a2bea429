"""Gets a candidate ready to run: its wheel, its environment and its libraries."""

from dataclasses import replace
from pathlib import Path

from ort_bisect.candidates.naming import Candidate
from ort_bisect.job import Job
from ort_builds import c_library, machine_lock
from ort_builds.catalog import wheel_for
from ort_builds.cuda import cuda_folders
from ort_builds.environments import Environments
from ort_builds.errors import Untestable
from ort_builds.source import BuildOutcome
from ort_builds.wheels import PythonVersion
from ort_harness import gpu
from ort_harness.measure import Runtime
from ort_harness.plan import TENSORRT


class Runtimes:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._ready: dict[Candidate, Runtime] = {}
        self._environments: dict[tuple[PythonVersion, int], Environments] = {}

    def __getitem__(self, candidate: Candidate) -> Runtime:
        return self._ready[candidate]

    def __contains__(self, candidate: Candidate) -> bool:
        return candidate in self._ready

    def environments(self, candidate: Candidate) -> Environments:
        key, plan = (candidate.python, candidate.workload), self._job.plans[candidate.workload]
        if key not in self._environments:
            python = self._job.pythons.interpreter(candidate.python)
            runs_user_code = bool(plan.command or any(stage.function for stage in plan.stages))
            self._environments[key] = Environments(
                self._job.catalog, python, plan.packages, runs_user_code=runs_user_code
            )
        return self._environments[key]

    def prepare(self, candidate: Candidate, built: BuildOutcome | None = None) -> None:
        """Raises `Untestable`."""
        job, plan = self._job, self._job.plans[candidate.workload]
        job.progress.doing(f"installing {candidate}")
        wheel = self._wheel(candidate, built)
        with machine_lock.building():
            environment = self.environments(candidate).create(wheel)
            folders = []
            if job.options.cuda_libs != "system" and job.device != "cpu" and gpu.describe():
                job.progress.doing(f"installing the CUDA libraries of {candidate}")
                tensorrt = job.device == "tensorrt" or any(TENSORRT in stage.providers for stage in plan.stages)
                folders = cuda_folders(environment, job.catalog, tensorrt=tensorrt)
        self._ready[candidate] = Runtime(environment.python, None, folders)
        library = (built and built.library) or next(iter(environment.binaries("libonnxruntime.so*")), None)
        if plan.command and library:
            self._use_library(candidate, library)

    def add_archived_library(self, candidate: Candidate) -> None:
        """For a program that turned out to need the C library, which old wheels lack. Raises `Untestable`."""
        job = self._job
        if candidate.kind != "release" or not candidate.version:
            raise Untestable("the command needs libonnxruntime, and this wheel has none. Build with --build_shared_lib")
        job.progress.doing(f"fetching the C library of {candidate}")
        on_gpu = job.device != "cpu"
        self._use_library(
            candidate, c_library.library_from_archive(candidate.version, job.options.archives, job.catalog, gpu=on_gpu)
        )

    def _use_library(self, candidate: Candidate, library: Path) -> None:
        runtime = self._ready[candidate]
        folders = [*c_library.loader_folders(library, self._job.cache), *runtime.library_folders]
        self._ready[candidate] = replace(runtime, library=library, library_folders=folders)

    def _wheel(self, candidate: Candidate, built: BuildOutcome | None) -> Path:
        if built:
            if not built.wheel:
                raise Untestable(f"it does not build: {built.error}" + (f" (log: {built.log})" if built.log else ""))
            return built.wheel
        wheel = wheel_for(candidate.wheels, candidate.python)
        assert wheel
        return self._job.catalog.fetch(wheel)
