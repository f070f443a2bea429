"""The values that flow at a model's inner tensors on one candidate."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.model.copies import AS_FED, exposing
from ort_harness.outputs.comparing import Array
from ort_harness.plan import Plan, recorded_name
from ort_harness.process.measure import Runtime, measure
from ort_harness.process.watching import Limits


def values_at(
    plan: Plan, stage: str, tensors: Collection[str], runtime: Runtime, limits: Limits, items: int = 1
) -> list[dict[str, Array]]:
    """The tensors' values in the first `items` items of one process, or in fewer where those are slow or large.

    Values that are no arrays are left out.
    """
    last = [each.name for each in plan.stages].index(stage)
    with TemporaryDirectory(prefix="ort-bisect-") as scratch:
        stages = [*plan.stages[:last], exposing(plan.stages[last], tensors, Path(scratch))]
        plan = replace(plan, stages=stages)
        effort = replace(OUTPUTS_EFFORT, checked_items=items)
        outputs = measure(plan, runtime, effort, limits, inspect=True).outputs or {}
    found = {}
    for name in tensors:
        for key in (recorded_name(plan, stage, name), recorded_name(plan, stage, name + AS_FED)):
            if key in outputs:
                found[name] = outputs[key].items[:items]
    return [
        {name: array for name, array in zip(found, arrays, strict=True) if array is not None}
        for arrays in zip(*found.values(), strict=True)
        if any(array is not None for array in arrays)
    ]
