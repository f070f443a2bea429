"""Chooses who builds a commit, and how: lean or in full, here, on a cluster, or already on another machine."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from packaging.version import Version

from ort_bisect.budget import Budget
from ort_bisect.candidates.build_queue import BuildQueue
from ort_bisect.candidates.candidate import FULL, Target
from ort_bisect.candidates.operators import model_operators, operators_of_files
from ort_bisect.candidates.sources import Sources
from ort_bisect.errors import BadRequest
from ort_bisect.options import Options
from ort_bisect.progress import Progress
from ort_builds.errors import Unavailable
from ort_builds.index.compilation import Compilation
from ort_builds.index.private_options import with_given_values
from ort_builds.source import Builder, BuildOutcome, BuildSettings, LocalBuilder
from ort_builds.source.recipe import minor_version
from ort_common.sentences import Sentence, Template, private
from ort_common.system.shell import command_line
from ort_harness.process.measure import Measurement

LTO, FIRST_WITH_LTO = "--enable_lto", Version("1.14")
ELSEWHERE = Template("To build on another machine, run this there and give its folder here with --wheels: {command}")


class Builds:
    def __init__(
        self, sources: Sources, options: Options, budget: Budget, progress: Progress, opened: ExitStack
    ) -> None:
        self._sources, self._options, self._budget, self._progress = sources, options, budget, progress
        self._opened = opened
        if options.gcc is not None and options.build_command is not None:
            raise BadRequest("--gcc shapes the built-in build, which --build-command replaces. Leave out one of them.")
        self._given_compilation = None if options.gcc is None else Compilation.parse(options.gcc)
        self._queues: dict[BuildSettings | str, BuildQueue] = {}
        self._expected: set[str] = set()
        self._programs_operators: frozenset[str] | None = None

    def queue(self, target: Target) -> BuildQueue:
        """The queue of all commits that are built like this one."""
        carried = self._sources.carried.get(target.candidate.way)
        key = target.candidate.way if carried else self._settings(target)
        if key not in self._queues:
            builder = carried or self._opened.enter_context(self._builder(self._settings(target)))
            others = [] if carried else list(self._sources.carried.values())
            self._queues[key] = BuildQueue(builder, self._budget, self._progress, others)
            if not carried:
                builder.require(self._expected)
        return self._queues[key]

    def expect(self, operators: Collection[str]) -> None:
        """Lean builds that are made from now on hold these too."""
        self._expected.update(operators)

    def learn_models(self, processes: Iterable[Measurement]) -> None:
        """A program whose sessions were seen gets lean builds. Once a queue exists, its way of building stays."""
        seen = [each for each in processes if each.models or each.has_models_in_memory]
        if seen and not self._queues:
            self._programs_operators = operators_of_files({path for each in seen for path in each.models.values()})

    def obtain(self, targets: Sequence[Target], expected: int) -> list[Target]:
        """Build some of the targets, and return those that end first. Empty if none can be built."""
        queue = self._maker(targets[0])
        alike = [each for each in targets if self._maker(each) is queue]
        queue.build_any([each.candidate.name for each in alike], expected)
        if any(self._maker(each) is not queue for each in alike):
            return self.obtain([each for each in alike if self._maker(each) is not queue], 1)
        return [each for each in alike if self.outcome(each)]

    def outcome(self, target: Target) -> BuildOutcome | None:
        return self._maker(target).outcome(target.candidate.name)

    def can_be_had(self, target: Target) -> bool:
        return bool(self.outcome(target)) or self._maker(target).can_afford_another()

    def add_kernels(self, target: Target, kernels: Collection[str]) -> None:
        self._maker(target).add_kernels(target.candidate.name, kernels)

    def is_lean(self, target: Target) -> bool:
        return self._settings(target).operators is not None

    def are_alike(self, targets: Sequence[Target]) -> bool:
        """Whether all were built in one way. They were not if one had to be built in full among lean ones."""
        return len({self._maker(each) for each in targets if each.candidate.commit}) < 2

    def check_able(self, targets: Sequence[Target]) -> None:
        """Raises `Unavailable` if one of these is unbuilt because this machine cannot build."""
        unbuilt = [each for each in targets if each.candidate.commit and not self.outcome(each)]
        if unbuilt and (problem := self.queue(unbuilt[0]).problem):
            raise Unavailable(f"{problem}. {self.elsewhere(unbuilt)}")

    def elsewhere(self, targets: Sequence[Target]) -> Sentence:
        options = self.queue(targets[0]).builder.options(self._expected)
        given = self._options
        options = with_given_values(options, given.build_command, given.build_in, given.build_flags)
        command = ["ort-bisect", "build", *(str(each.candidate) for each in targets), "--out", "builds", *options]
        return ELSEWHERE(command=private(command_line(command)))

    def _maker(self, target: Target) -> BuildQueue:
        """Its queue, or that of full builds if it has failed for being lean."""
        queue = self.queue(target)
        outcome = queue.outcome(target.candidate.name)
        if outcome and outcome.needs_full_build:
            return self.queue(replace(target, candidate=replace(target.candidate, way=FULL)))
        return queue

    def _settings(self, target: Target) -> BuildSettings:
        options, models = self._options, target.needs.models
        has_known_models = models or options.operators or self._programs_operators is not None
        is_lean = has_known_models and not (options.full_builds or options.build_command)
        operators = None
        if is_lean and target.candidate.way != FULL:
            operators = frozenset(options.operators).union(
                self._programs_operators or (), *map(model_operators, models)
            )
        return BuildSettings(
            python=self._sources.pythons.interpreter(target.python).path,
            device=self._sources.device,
            build_command=options.build_command,
            build_in=options.build_in,
            flags=self._flags(target),
            patches=tuple(options.patches),
            versions=target.candidate.built_for,
            compilation=self._compilation(target),
            gpu_architecture=options.gpu_arch,
            operators=operators,
            times_loading=target.needs.times_loading,
        )

    def _flags(self, target: Target) -> tuple[str, ...]:
        """Link-time optimisation makes every build cost much of a first one, so it is kept for the last resort."""
        candidate, flags = target.candidate, tuple(self._options.build_flags)
        is_official = any(
            version >= FIRST_WITH_LTO for version in filter(None, map(minor_version, candidate.built_for))
        )
        if candidate.way == FULL and is_official and not self._options.build_command and LTO not in flags:
            return (*flags, LTO)
        return flags

    def _compilation(self, target: Target) -> Compilation | None:
        like = target.candidate.compiled_like
        return self._given_compilation or (self._sources.compilation(like, target.python) if like else None)

    def _builder(self, settings: BuildSettings) -> Builder:
        repository, cache = self._sources.repository, self._sources.catalog.cache
        if not self._options.scheduler:
            return LocalBuilder(repository, settings, cache, self._progress.doing)
        from ort_builds.cluster import ClusterBuilder

        return ClusterBuilder(self._options.scheduler, repository, settings, cache, self._progress.say)
