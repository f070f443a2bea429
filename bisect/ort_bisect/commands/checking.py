"""Measures what `--fail-on` requires beside the metric that a command follows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ort_bisect.candidates.installer import Installer, open_installer
from ort_bisect.change import Change, Goal
from ort_bisect.check_names import METRIC_OF_CHECK, CheckName, metric_for
from ort_bisect.explain.explainer import Explainer
from ort_bisect.measure.metrics import load_metric
from ort_bisect.measure.workload import Workload, open_workloads
from ort_bisect.narrow.searcher import Searcher
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.verdict.of_comparison import Upgrade


@contextmanager
def open_for_checks(
    asked: Options, progress: Progress, notes: Notes, named: Sequence[str]
) -> Iterator[tuple[Options, Installer, list[Workload], Goal]]:
    """What a command measures with. Its options have the metric that `--fail-on` calls for."""
    load_metric(asked.metric)  # A mistyped one is refused, also where another takes its place.
    options = replace(asked, metric=metric_for(asked.metric, asked.fail_on))
    with (
        open_installer(options, progress, notes, named) as installer,
        open_workloads(options, installer.sources) as workloads,
    ):
        read_from = [each if options.metric == asked.metric else each.without_printed_figure() for each in workloads]
        yield options, installer, workloads, Goal.of(options, read_from, installer.device)


def checked(changes: Sequence[Change], searcher: Searcher, explainer: Explainer) -> list[Upgrade]:
    """`changes` have their findings."""
    return [Upgrade.checked(change, searcher.log, _further(change, searcher, explainer)) for change in changes]


def _further(change: Change, searcher: Searcher, explainer: Explainer) -> list[Change]:
    goal, workload, further = change.goal, change.good.workload, []
    on_gpu = searcher.sampler.installer.device.is_gpu or workload.plan.uses_gpu
    for name, metric_name in METRIC_OF_CHECK.items():
        if name in goal.required - {goal.metric.check, CheckName.OUTPUTS}:
            metric = load_metric(metric_name).suited_to(workload.without_printed_figure(), on_gpu=on_gpu)
            # Their own labels keep these samples out of the first metric's table.
            sides = [replace(side, suffix=f"{side.suffix} ({name})") for side in (change.good, change.bad)]
            (found,) = searcher.compare(replace(goal, metric=metric), sides)
            further.append(explainer.with_costs(found) if found.is_step else found)
    return further
