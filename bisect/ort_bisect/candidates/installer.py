"""Turns a candidate into an environment, by download or by build."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from ort_bisect.budget import Budget
from ort_bisect.candidates.build_queue import BuildQueue
from ort_bisect.candidates.candidate import Needs, Target
from ort_bisect.candidates.sources import Sources
from ort_bisect.errors import CannotMeasure
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_builds import c_library, machine_lock
from ort_builds.cache import Cache
from ort_builds.cuda import cuda_folders
from ort_builds.environments import Environments
from ort_builds.errors import Untestable
from ort_builds.source import Builder, BuildSettings, LocalBuilder
from ort_builds.source.recipe import check_build_command
from ort_builds.wheels import PythonVersion
from ort_harness import gpu
from ort_harness.measure import Runtime


class Installer:
    def __init__(self, sources: Sources, options: Options, progress: Progress, opened: ExitStack) -> None:
        self.sources, self.device, self.catalog = sources, sources.device, sources.catalog
        self.budget = Budget(options.max_builds, options.max_time)
        self._options, self._progress, self._builders = options, progress, opened
        self._runtimes: dict[Target, Runtime] = {}
        self._environments: dict[tuple[PythonVersion, Needs], Environments] = {}
        self._queues: dict[BuildSettings, BuildQueue] = {}

    def obtain(self, targets: Sequence[Target], expected_builds: int) -> list[Target]:
        """Those that need no build; failing that, those whose builds end first. Empty if the budget allows none."""
        if at_hand := [each for each in targets if not each.candidate.commit or each in self._runtimes]:
            return at_hand
        queue = self.builds(targets[0])
        alike = [each for each in targets if self.builds(each) is queue]
        queue.build_any([each.candidate.name for each in alike], expected_builds)
        return [each for each in alike if queue.outcome(each.candidate.name)]

    def builds(self, target: Target) -> BuildQueue:
        """The queue of every commit that is built like this one."""
        settings = BuildSettings(
            python=self.sources.pythons.interpreter(target.python).path,
            device=self.device,
            build_command=self._options.build_command,
            build_in=self._options.build_in,
            flags=tuple(self._options.build_flags),
            patches=tuple(self._options.patches),
            shared_library=target.needs.builds_library,
            versions=target.candidate.built_for,
        )
        if settings not in self._queues:
            builder = self._builders.enter_context(self._builder(settings))
            self._queues[settings] = BuildQueue(builder, self.budget, self._progress)
        return self._queues[settings]

    def runtime(self, target: Target) -> Runtime:
        """Of a target that was obtained. The first call installs it, and may raise `Untestable`."""
        if target not in self._runtimes:
            self._runtimes[target] = self._install(target)
        return self._runtimes[target]

    def versions(self, target: Target) -> dict[str, str]:
        environments = self._environments_for(target)
        return {"python": environments.python.full_version, "numpy": str(environments.numpy.version)}

    def add_library(self, target: Target) -> None:
        """For a program that turned out to need the C library, which old wheels lack. Raises `Untestable`."""
        candidate, archives = target.candidate, self._options.archives
        if candidate.kind != "release" or not candidate.version:
            raise Untestable("the command needs libonnxruntime, and this wheel has none. Build with --build_shared_lib")
        self._progress.doing(f"fetching the C library of {candidate}")
        library = c_library.library_from_archive(candidate.version, archives, self.catalog, gpu=self.device != "cpu")
        self._runtimes[target] = self._with_library(self._runtimes[target], library)

    def _install(self, target: Target) -> Runtime:
        self._progress.doing(f"installing {target.candidate}")
        wheel, library = self._files(target)
        with machine_lock.building():
            environment, folders = self._environments_for(target).create(wheel), []
            if self._options.cuda_libs != "system" and self.device != "cpu" and gpu.describe():
                self._progress.doing(f"installing the CUDA libraries of {target.candidate}")
                tensorrt = self.device == "tensorrt" or target.needs.tensorrt
                folders = cuda_folders(environment, self.catalog, tensorrt=tensorrt)
        runtime = Runtime(environment.python, None, folders)
        library = library or next(iter(environment.binaries("libonnxruntime.so*")), None)
        return self._with_library(runtime, library) if library and target.needs.offers_library else runtime

    def _files(self, target: Target) -> tuple[Path, Path | None]:
        """The wheel, and the C library if one was built beside it."""
        if target.wheel:
            return self.catalog.fetch(target.wheel), None
        built = self.builds(target).outcome(target.candidate.name)
        assert built
        if not built.wheel:
            raise Untestable(f"it does not build: {built.error}" + (f" (log: {built.log})" if built.log else ""))
        return built.wheel, built.library

    def _with_library(self, runtime: Runtime, library: Path) -> Runtime:
        folders = [*c_library.loader_folders(library, self.catalog.cache), *runtime.library_folders]
        return replace(runtime, library=library, library_folders=folders)

    def _environments_for(self, target: Target) -> Environments:
        python, needs = key = target.python, target.needs
        if key not in self._environments:
            interpreter = self.sources.pythons.interpreter(python)
            self._environments[key] = Environments(
                self.catalog, interpreter, needs.packages, runs_user_code=needs.runs_user_code
            )
        return self._environments[key]

    def _builder(self, settings: BuildSettings) -> Builder:
        repository, cache = self.sources.repository, self.catalog.cache
        if not self._options.scheduler:
            return LocalBuilder(repository, settings, cache, self._progress.doing)
        from ort_builds.cluster import ClusterBuilder

        return ClusterBuilder(self._options.scheduler, repository, settings, cache, self._progress.say)


@contextmanager
def open_installer(options: Options, progress: Progress, notes: Notes) -> Iterator[Installer]:
    """Leaving it cancels the builds that still run."""
    if options.build_command is not None:
        shapes_built_in = bool(options.build_in or options.build_flags or options.patches)
        check_build_command(options.build_command, shapes_built_in=shapes_built_in)
    if options.scheduler and not find_spec("distributed"):
        raise CannotMeasure("--scheduler needs Dask. Install ort-bisect with its extra: pip install '.[cluster]'")
    cache = Cache.default()
    with cache.in_use(), ExitStack() as opened:
        sources = Sources(options, cache, progress, notes)
        opened.enter_context(sources.catalog.client)
        yield Installer(sources, options, progress, opened)
