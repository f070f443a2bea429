"""Measures what `--fail-on` requires beside the metric that a command follows."""

from collections.abc import Sequence
from dataclasses import replace

from ort_bisect.change import Change, Goal
from ort_bisect.check_names import METRIC_OF_CHECK, CheckName, metric_for
from ort_bisect.explain.explainer import Explainer
from ort_bisect.measure.metrics import load_metric
from ort_bisect.measure.workload import Workload
from ort_bisect.narrow.searcher import Searcher
from ort_bisect.options import Options
from ort_bisect.verdict.of_comparison import Upgrade
from ort_common.devices import Device


def with_metric_for_checks(options: Options) -> Options:
    return replace(options, metric=metric_for(options.metric, options.fail_on))


def goal_of(options: Options, asked_metric: str, workloads: Sequence[Workload], device: Device) -> Goal:
    """`asked_metric` is the one before `with_metric_for_checks`."""
    if options.metric == asked_metric:
        return Goal.of(options, workloads, device)
    return Goal.of(options, list(map(_unprinted, workloads)), device)


def _unprinted(workload: Workload) -> Workload:
    """A printed figure stands in for the metric that was asked, and for no other."""
    return replace(workload, plan=replace(workload.plan, figure=None))


def checked(changes: Sequence[Change], searcher: Searcher, explainer: Explainer) -> list[Upgrade]:
    """`changes` have their findings."""
    return [Upgrade.checked(change, searcher.log, _further(change, searcher, explainer)) for change in changes]


def _further(change: Change, searcher: Searcher, explainer: Explainer) -> list[Change]:
    goal, workload, further = change.goal, change.good.workload, []
    on_gpu = searcher.sampler.installer.device.is_gpu or workload.plan.uses_gpu
    for name, metric_name in METRIC_OF_CHECK.items():
        if name in goal.required - {goal.metric.check, CheckName.OUTPUTS}:
            metric = load_metric(metric_name).suited_to(_unprinted(workload), on_gpu=on_gpu)
            # Their own labels keep these samples out of the first metric's table.
            sides = [replace(side, suffix=f"{side.suffix} ({name})") for side in (change.good, change.bad)]
            (found,) = searcher.compare(replace(goal, metric=metric), sides)
            further.append(explainer.with_costs(found) if found.is_step else found)
    return further
