"""The real installer, sampler and search, over builds and processes that take no time."""

import math
import random
from contextlib import ExitStack, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from packaging.version import Version

from ort_bisect.candidates.candidate import Candidate, Needs
from ort_bisect.candidates.installer import Installer
from ort_bisect.change import Change, Goal
from ort_bisect.measure import launcher, sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.measure.workload import Workload
from ort_bisect.narrow.releases import over_releases
from ort_bisect.narrow.searcher import Searcher
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.verdict.of_search import search_result
from ort_builds.errors import Untestable
from ort_builds.source import BuildOutcome
from ort_common.devices import CPU
from ort_harness.errors import OutOfTime, ProcessHung
from ort_harness.failure import Failure
from ort_harness.outputs.comparing import Output
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement, Runtime

USUAL_OUTPUTS = {"y": Output([np.float32([1])])}


class InstantBuilder:
    def __init__(self, slots):
        self.slots = lambda: slots
        self.started, self.built = [], []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.started.clear()

    def require(self, kernels):
        pass

    def options(self, kernels):
        return []

    def cached(self, commit):
        return None

    def estimate_seconds(self, builds):
        return None

    def start(self, commit):
        self.started.append(commit)

    def running(self):
        return set(self.started)

    def cancel(self, commit):
        self.started.remove(commit)

    def wait(self):
        self.built.append(self.started.pop(0))
        return [BuildOutcome(self.built[-1])]


class World:
    """By candidate, `behaviour` holds a time, an error that its processes raise, a function of the plan that gives
    either, or None for one that cannot be installed. An infinite time is a hang."""

    def __init__(self):
        self.behaviour, self.samples, self.notes = {}, [], Notes()
        self.workload = Workload(Plan("simulated"), Needs())
        self.waits, self.most_processes = [], math.inf

    def trial(self, candidate, python=(3, 10)):
        return Trial(candidate, python, self.workload)

    def releases(self, *behaviours):
        """1.0, 1.1 and so on."""
        names = [f"1.{minor}" for minor in range(len(behaviours))]
        self.behaviour |= dict(zip(names, behaviours, strict=True))
        return [self.trial(Candidate(name, "release", Version(name))) for name in names]

    def new_builder(self):
        return InstantBuilder(1)

    def start(self, named, *, slots=1, allow_fallback=False, **options):
        options, self.builder = Options(**options), InstantBuilder(slots)
        self.sources = SimpleNamespace(
            device=CPU,
            carried={},
            compilation=lambda candidate, python: None,
            carried_kind=lambda commits, python: None,
            catalog=SimpleNamespace(fetching_ahead=nullcontext),
            pythons=SimpleNamespace(interpreter=lambda version: SimpleNamespace(path=Path(str(version)))),
        )
        installer = Installer(self.sources, options, Progress(), ExitStack())
        installer.builds._builder, installer._install = lambda settings: self.builder, self._install
        installer.install_together = lambda targets: None
        self.goal = Goal.of(options, [self.workload], CPU)
        self.sampler = sampler.Sampler(
            installer, named, self.samples.extend, Progress(), self.notes, allow_fallback=allow_fallback
        )
        self.log, self.searcher = self.sampler.log, Searcher(self.sampler)

    def run(self, *behaviours, **options):
        """The verdict on these releases."""
        line = self.releases(*behaviours)
        self.start([line[0], line[-1]], **options)
        self.changes = over_releases(self.searcher, Change(self.goal, line[0], line[-1]), line, is_last=True)
        return search_result(self.changes, self.searcher.asides, self.log)

    def _install(self, target):
        if self.behaviour[target.candidate.name] is None:
            raise Untestable("it does not build")
        return Runtime(Path(target.candidate.name))

    def measure(self, plan, runtime, effort, limits, *, inspect):
        does, self.effort = self.behaviour[runtime.python.name], effort
        does = does(plan) if callable(does) else does
        if len(self.log.samples()) >= self.most_processes:
            raise OutOfTime
        if does == math.inf:
            self.waits.append(limits.silence)
            raise ProcessHung("it hung", Failure("hang"))
        if isinstance(does, BaseException):
            raise does
        return does if isinstance(does, Measurement) else Measurement({"time": does}, outputs=USUAL_OUTPUTS)


@pytest.fixture
def world(monkeypatch):
    random.seed(0)
    world = World()
    monkeypatch.setattr(launcher, "measure", world.measure)
    monkeypatch.setattr(launcher.OtherWork, "is_busy", lambda self: False)
    return world
