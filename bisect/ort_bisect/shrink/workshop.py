"""Where copies and pieces of a workload are written, loaded and run."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from ort_bisect.change import Change
from ort_bisect.measure.sampler import Sampler
from ort_bisect.shrink.pair import Pair
from ort_bisect.shrink.piece import WORKLOAD_FILE
from ort_harness.errors import ProcessFailed
from ort_harness.outputs.comparing import Array
from ort_harness.plan import Plan
from ort_harness.process.tensor_values import values_at
from ort_harness.workload.loading import Overrides, load_plan
from ort_profiles.store import Store


class Workshop:
    def __init__(self, sampler: Sampler, change: Change, scratch: Path, items: int) -> None:
        """The values of so many `items` are recorded."""
        self._sampler, self._change, self._scratch, self._items = sampler, change, scratch, items

    def folder(self) -> Path:
        return Path(mkdtemp(dir=self._scratch))

    def load(self, folder: Path) -> Plan:
        overrides = Overrides(device=self._sampler.installer.device.name)
        return load_plan(folder / WORKLOAD_FILE, overrides, builtin_folder=folder, scratch=folder)

    @contextmanager
    def pair(self, plan: Plan) -> Iterator[Pair]:
        with TemporaryDirectory(dir=self._scratch) as folder, Store.open(Path(folder, "profiles.db")) as store:
            yield Pair(self._change, plan, self._sampler, store)

    def record(self, plan: Plan, stage: str, tensors: Collection[str]) -> list[dict[str, Array]]:
        """The values that flow on the good candidate, item by item. Empty if it does not run."""
        sampler, good = self._sampler, self._change.good
        sampler.progress.doing(f"recording the values that flow on {good}")
        runtime = sampler.installer.runtime(good.target)
        with suppress(ProcessFailed), sampler.quiet_machine():
            limits = sampler.patience.limits(good, self._change.goal.metric.least_patience)
            return values_at(plan, stage, tensors, runtime, limits, self._items)
        return []
