"""One operator, cut out of a model. A step of 8% in the model may be one of five times there."""

from collections.abc import Iterator
from pathlib import Path

from ort_bisect.change import Change
from ort_bisect.measure.sampler import Sampler
from ort_bisect.scout.stand_in import ITEMS, LEAST_SHARE, StandIn
from ort_bisect.shrink import leads
from ort_bisect.shrink.piece import Piece
from ort_bisect.shrink.whole import Whole
from ort_bisect.shrink.workshop import Workshop

LEAST_PROCESS_NS = 1e9
"""Cutting takes as long as several processes, which a model that loads and runs quicker than this never earns back."""
ITEMS_OF_A_SHORT_PROCESS = 7


def operators(ends: Change, sampler: Sampler, scratch: Path) -> Iterator[StandIn]:
    """The few nodes that the ends' profiles blame, likeliest first."""
    plan = ends.good.workload.plan
    # On a GPU, a profile has only the time that it takes to launch a node.
    if plan.runs_user_code or plan.uses_gpu or _process_ns(ends, sampler) < LEAST_PROCESS_NS:
        return
    sampler.progress.doing("looking for an operator that holds the change")
    items = range(min(ITEMS, max(stage.pass_length for stage in plan.stages)))
    workshop = Workshop(sampler, ends, scratch, len(items))
    whole = Whole(plan, workshop.folder(), workshop.record, verbatim=False, keeps_private_values=True)
    with workshop.pair(whole.plan) as copy:
        findings, sides = copy.explain()
        cause = next(filter(leads.operators_of, findings), None)
        if not (cause and (cause.share or 0) >= LEAST_SHARE):
            return
        found = leads.from_slowdown(whole, cause, *sides)
    for guess in found.guesses if found.is_located else ():
        folder = workshop.folder()
        Piece(whole, whole.completed(guess), items).write(folder)
        names = dict.fromkeys(map(whole.op_type, sorted(guess)))
        yield StandIn(workshop.load(folder), f"{' and '.join(names)} alone")


def _process_ns(ends: Change, sampler: Sampler) -> float:
    load = sampler.log.typical(ends.good, lambda sample: sample.figures.get("load"))
    item = sampler.log.typical(ends.good, lambda sample: sample.value)
    return load + ITEMS_OF_A_SHORT_PROCESS * item
