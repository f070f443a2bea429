"""Turns a candidate into an environment, by download or by build."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.budget import Budget
from ort_bisect.candidates.builds import Builds
from ort_bisect.candidates.candidate import Needs, Target
from ort_bisect.candidates.operators import surely_needed
from ort_bisect.candidates.sources import Sources
from ort_bisect.candidates.systems import refuse_what_this_system_lacks
from ort_bisect.errors import CannotMeasure
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_builds.cache import machine_lock
from ort_builds.cache.entries import Cache
from ort_builds.cache.inventory import recent_sha256
from ort_builds.environments.environment import Environment, Environments
from ort_builds.errors import Unavailable, Untestable
from ort_builds.index.build_record import RUNTIME_FOLDER
from ort_builds.index.wheels import PythonVersion, Wheel
from ort_builds.native import c_library
from ort_builds.nvidia.libraries import missing_folders
from ort_builds.source.lean.stand_ins import REPORT_VARIABLE
from ort_builds.source.recipe import check_build_command
from ort_common.sentences import public, say
from ort_common.system.cores import usable_cores
from ort_harness.errors import OutOfTime
from ort_harness.process import gpu
from ort_harness.process.measure import Runtime
from ort_harness.process.piped_input import PipedInput
from ort_harness.process.written_models import WrittenModels
from ort_harness.service.amounts import RequestCounts

WAITING = "Waiting for another search or build on this machine"
SECONDS_FOR_SETTING_UP = 10
"""After the deadline, so that a command which is only short of time still ends with a verdict."""


class Installer:
    def __init__(self, sources: Sources, options: Options, progress: Progress, opened: ExitStack) -> None:
        self.sources, self.device, self.catalog = sources, sources.device, sources.catalog
        self.budget = Budget(options.max_builds, options.max_time)
        self.builds = Builds(sources, options, self.budget, progress, opened)
        self.wheels: dict[Target, Path] = {}
        """The file that each was installed from."""
        self.one_at_a_time = options.one_at_a_time
        self._options, self._progress = options, progress
        self._left_out = Path(opened.enter_context(TemporaryDirectory(prefix="ort-bisect-")), "left-out")
        # Only the command line passes its input on. The input of a script that calls the API is that script's own.
        self._piped_input = PipedInput.of_this_process() if options.arguments else None
        if self._piped_input:
            opened.callback(self._piped_input.close)
        self._request_counts: RequestCounts = {}
        self._runtimes: dict[Target, Runtime] = {}
        self._environments: dict[tuple[PythonVersion, Needs], Environments] = {}

    def obtain(self, targets: Sequence[Target], expected_builds: int) -> list[Target]:
        """The targets that need no build, or else those whose builds end first. Empty if the budget allows none."""
        if at_hand := [each for each in targets if not each.candidate.commit or each in self._runtimes]:
            return at_hand
        return self.builds.obtain(targets, expected_builds)

    def runtime(self, target: Target) -> Runtime:
        """The environment of a target that was obtained. The first call installs it, and may raise `Untestable`."""
        if target not in self._runtimes:
            with self.budget.interrupting():
                self._runtimes[target] = self._install(target)
        return self._runtimes[target]

    def install_together(self, targets: Sequence[Target]) -> None:
        """Install several wheels side by side, to save time. Failures are left for `runtime` to report."""

        def create(environments: Environments, wheel: Wheel) -> None:
            with suppress(Untestable, Unavailable, OSError):
                environments.create(self.catalog.fetch(wheel, cancelled))

        jobs = [(self._environments_for(t), t.wheel) for t in targets if t.wheel and t not in self._runtimes]
        if len(jobs) < 2:
            return
        self._progress.doing(f"installing {len(jobs)} candidates")
        pool, cancelled = ThreadPoolExecutor(min(4, len(usable_cores()) + 1)), threading.Event()
        with self.budget.interrupting(), self.waiting_for(machine_lock.building):
            try:
                for environments, _ in jobs:
                    environments.layers()
                for job in [pool.submit(create, *job) for job in jobs]:
                    job.result()
            finally:
                cancelled.set()
                pool.shutdown(cancel_futures=True)

    def repair(self, target: Target, *, with_layers: bool = True) -> bool:
        """Install the target again if its environment is damaged. Returns whether it was."""
        with self.budget.interrupting():
            wheel = self.wheels.get(target)
            return bool(wheel and self._environments_for(target).repair(wheel, with_layers=with_layers))

    @contextmanager
    def waiting_for(self, lock: Callable[[Callable[[], None], float], AbstractContextManager[None]]) -> Iterator[None]:
        """Holds one of the machine's locks. Raises `OutOfTime` if the budget ends first."""
        try:
            with ExitStack() as held:
                with self.budget.waiting():
                    held.enter_context(lock(lambda: self._progress.say(WAITING), self.budget.deadline))
                yield
        except machine_lock.StillBusy:
            raise OutOfTime from None

    def versions(self, target: Target) -> dict[str, str]:
        """The first call may install a Python, and resolves the user's packages."""
        try:
            with self.budget.interrupting(grace=SECONDS_FOR_SETTING_UP):
                environments = self._environments_for(target)
                return {"python": environments.python.full_version, "numpy": environments.numpy_version}
        except OutOfTime:
            raise CannotMeasure(
                "the time ran out while Python and the packages were set up. Raise --max-time."
            ) from None

    def add_library(self, target: Target) -> None:
        """Add the C library, which old wheels lack, from the release's archive. Raises `Untestable`."""
        candidate, archives = target.candidate, self._options.archives
        if candidate.kind != "release" or not candidate.version:
            raise Untestable("the command needs libonnxruntime, and this wheel has none. Build with --build_shared_lib")
        self._progress.doing(f"fetching the C library of {candidate}")
        with self.budget.interrupting():
            library = c_library.library_from_archive(candidate.version, archives, self.catalog, gpu=self.device.is_gpu)
        self._runtimes[target] = self._with_library(self._runtimes[target], library)

    def kernels_missed(self) -> set[str]:
        """What the last process needed and its lean build lacks. If any, that process says nothing of its commit."""
        names = surely_needed(self._left_out.read_text("utf-8").split()) if self._left_out.exists() else set()
        self._left_out.unlink(missing_ok=True)
        return names

    def add_kernels(self, target: Target, kernels: set[str]) -> None:
        """Raises `Untestable` if the build cannot be made again."""
        lacks = f"its lean build lacks {', '.join(sorted(kernels))}"
        if not target.candidate.commit:
            raise Untestable(f"{lacks}. Build it again with this workload, or with --full-builds")
        del self._runtimes[target]
        self.builds.add_kernels(target, kernels)
        if not self.builds.obtain([target], 1):
            raise Untestable(f"{lacks}. {self.builds.elsewhere([target])}")
        self.runtime(target)

    def _install(self, target: Target) -> Runtime:
        self._progress.doing(f"installing {target.candidate}")
        wheel = self.wheels[target] = self._wheel(target)
        with self.waiting_for(machine_lock.building):
            environment = self._environments_for(target).create(wheel)
            folders = self._library_folders(target, wheel, environment)
        self.sources.environments[target.candidate, target.python] = environment
        ledger = self.catalog.cache.entry("workloads", "written-models")
        runtime = Runtime(
            environment.python,
            library_folders=folders,
            variables={REPORT_VARIABLE: str(self._left_out)},
            is_intact=environment.is_intact,
            piped_input=self._piped_input,
            request_counts=self._request_counts,
            written_models=WrittenModels(ledger, str(target.candidate), recent_sha256(wheel)),
        )
        library = next(iter(environment.binaries("libonnxruntime.so*")), None)
        return self._with_library(runtime, library) if library and target.needs.offers_library else runtime

    def _wheel(self, target: Target) -> Path:
        if target.wheel:
            return self.catalog.fetch(target.wheel)
        built = self.builds.outcome(target)
        if not built:
            raise OutOfTime  # While a kernel was being added.
        if not built.wheel:
            raise Untestable(f"it does not build: {built.error}" + (f" (log: {built.log})" if built.log else ""))
        return built.wheel

    def _library_folders(self, target: Target, wheel: Path, environment: Environment) -> list[Path]:
        """A built wheel runs on the libraries that it was built against: the very files, or else their versions."""
        folders = self.builds.queue(target).builder.libraries() if target.candidate.commit else []
        folders = [*folders, *environment.binaries(RUNTIME_FOLDER)]
        if self._options.cuda_libs == "system" or not self.device.needs_cuda or not gpu.describe():
            return folders
        self._progress.doing(f"installing the CUDA libraries of {target.candidate}")
        devices = {self.device, *target.needs.devices}
        return [*folders, *missing_folders(devices, wheel, environment, self.catalog, folders)]

    def _with_library(self, runtime: Runtime, library: Path) -> Runtime:
        detour = c_library.detour_to(library, self.catalog.cache)
        runtime = replace(runtime, library=library, library_folders=[detour.folder, *runtime.library_folders])
        return replace(runtime, library_variables=detour.variables, library_problem=detour.problem)

    def _environments_for(self, target: Target) -> Environments:
        python, needs = key = target.python, target.needs
        if key not in self._environments:
            interpreter = self.sources.pythons.interpreter(python)
            made = self._environments[key] = Environments(
                self.catalog,
                interpreter,
                needs.packages,
                runs_user_code=needs.runs_user_code,
                users=self.sources.users,
                oldest=self.sources.oldest,
            )
            if made.replaces_numpy_2:
                self.sources.notes.add(
                    say(
                        "Releases before 1.19 do not run with your numpy {yours}, so every candidate got numpy {ours}.",
                        yours=public(made.users_numpy),
                        ours=public(made.numpy_version),
                    )
                )
        return self._environments[key]


@contextmanager
def open_installer(
    options: Options, progress: Progress, notes: Notes, named: Sequence[str] = ()
) -> Iterator[Installer]:
    """`named` are the command's candidates. Leaving it cancels the builds that still run."""
    refuse_what_this_system_lacks(options)
    if options.build_command is not None:
        shapes_built_in = bool(options.build_in or options.build_flags or options.patches)
        check_build_command(options.build_command, shapes_built_in=shapes_built_in)
    if options.scheduler and not find_spec("distributed"):
        raise CannotMeasure("--scheduler needs Dask. Install ort-bisect with its extra: pip install '.[cluster]'")
    cache = Cache.default()
    with cache.in_use(), ExitStack() as opened:
        sources = Sources(options, cache, progress, notes, named)
        opened.callback(sources.catalog.client.close)
        yield Installer(sources, options, progress, opened)
