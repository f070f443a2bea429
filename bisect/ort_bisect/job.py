"""What the parts of one command share."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from ort_bisect.budget import Budget
from ort_bisect.candidates.naming import Candidate, resolve
from ort_bisect.candidates.python_choice import PythonChoice
from ort_bisect.errors import BadRequest, CannotMeasure
from ort_bisect.metrics import choose_metric
from ort_bisect.options import Options
from ort_bisect.progress import Progress
from ort_builds.cache import Cache
from ort_builds.catalog import Catalog
from ort_builds.history import UPSTREAM, Repository
from ort_builds.source.recipe import check_build_command
from ort_harness import gpu
from ort_harness.plan import Plan
from ort_harness.session_settings import DEVICE_PROVIDERS
from ort_harness.workload import Overrides, load_plan


class Job:
    def __init__(self, options: Options, progress: Progress, cleanup: ExitStack) -> None:
        _check(options)
        self.options, self.progress, self.cleanup = options, progress, cleanup
        self.budget = Budget(options.max_builds, options.max_time)
        self.notes: list[str] = []
        self.cache = Cache.default()
        cleanup.enter_context(self.cache.in_use())
        self.scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ort-bisect-")))
        self.device = options.device or ("cuda" if gpu.describe() else "cpu")
        self.plans = [
            self._plan(options.workload),
            *([self._plan(options.bad_workload)] if options.bad_workload else []),
        ]
        if len({(bool(plan.command), bool(plan.figure), plan.higher_is_better) for plan in self.plans}) > 1:
            raise BadRequest("the two workloads give different kinds of figure. Make both stages, or both commands.")
        on_gpu = self.device != "cpu" or any(plan.uses_gpu for plan in self.plans)
        self.metric = choose_metric(options.metric, self.plans[0], on_gpu=on_gpu)
        self.min_effect = math.log1p(options.min_effect / 100)
        self.catalog = Catalog(self.cache, gpu=self.device != "cpu", more_wheels=options.wheels)
        cleanup.enter_context(self.catalog.client)
        if options.repo and ":" not in options.repo and not Path(options.repo).expanduser().is_dir():
            progress.say(f"There is no folder {options.repo}, so no commit can be built. Check --repo.")
        self.pythons = PythonChoice(self.catalog, options.python)

    @classmethod
    @contextmanager
    def start(cls, options: Options, progress: Progress) -> Iterator["Job"]:
        with ExitStack() as cleanup:
            yield cls(options, progress, cleanup)

    def note(self, text: str) -> None:
        """A limit of the answer, or how to go on."""
        if text not in self.notes:
            self.notes.append(text)

    def candidate(self, text: str) -> Candidate:
        return resolve(text, self.catalog, lambda: self.repository, own_repo=bool(self.options.repo))

    @cached_property
    def repository(self) -> Repository:
        self.progress.doing("opening the repository")
        repository = Repository.open(self.options.repo or UPSTREAM, self.cache)
        if repository.stale:
            self.note(f"The cached clone may be out of date: {repository.stale.rstrip('.')}.")
        return repository

    def _plan(self, source: Path | None) -> Plan:
        options = self.options
        overrides = Overrides(
            device=self.device,
            threads=options.threads,
            shapes=options.shapes,
            ranges=options.ranges,
            command=options.command,
            figure=options.figure,
            higher_is_better=options.higher_is_better,
            packages=options.packages,
            timeout=options.timeout,
        )
        models = self.cache.entry("workloads", "cpu" if self.device == "cpu" else "gpu")
        return load_plan(source, overrides, builtin_folder=models, scratch=self.scratch)


def _check(options: Options) -> None:
    if options.device not in (None, *DEVICE_PROVIDERS):
        raise BadRequest(f"there is no device '{options.device}'. Choose from: {', '.join(DEVICE_PROVIDERS)}.")
    if not 0 < options.min_effect < math.inf:
        raise BadRequest("--min-effect is a percentage above zero, such as 5.")
    if options.build_command is not None:
        check_build_command(
            options.build_command, shapes_built_in=bool(options.build_in or options.build_flags or options.patches)
        )
    if options.scheduler and not find_spec("distributed"):
        raise CannotMeasure("--scheduler needs Dask. Install ort-bisect with its extra: pip install '.[cluster]'")
