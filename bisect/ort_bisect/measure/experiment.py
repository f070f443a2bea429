"""One process of a trial with an altered plan. It is no sample, and no verdict rests on it."""

from ort_bisect.measure.metric import Metric
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_harness.effort import Effort
from ort_harness.errors import ProcessFailed
from ort_harness.measure import Measurement, measure
from ort_harness.plan import Plan


def experiment(
    sampler: Sampler, metric: Metric, trial: Trial, plan: Plan, outputs: Effort | None = None
) -> Measurement | None:
    """With the metric's effort, or else one that collects `outputs`. None if it does not run."""
    runtime, limits = sampler.installer.runtime(trial.target), sampler.patience.limits(trial, metric.least_patience)
    try:
        measurement = measure(plan, runtime, outputs or metric.effort, limits, inspect=bool(outputs))
    except ProcessFailed:
        measurement = None
    # Another graph may need kernels that a lean build left out.
    return None if sampler.installer.kernels_missed() else measurement
