"""A timed program keeps no outputs, so the two sides of its change get processes of their own for that."""

from dataclasses import replace

from ort_bisect.measure.metric import Metric
from ort_bisect.measure.outputs import changed_outputs
from ort_bisect.measure.rounding import is_in_doubt
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.errors import OutOfTime
from ort_harness.process.measure import Measurement


def add_untimed_outputs(good: Trial, bad: Trial, metric: Metric, sampler: Sampler) -> None:
    """Puts them into both sides' first measurements, or into neither. Only a difference is checked for stability."""
    log, sides = sampler.log, (good, bad)
    if metric.yes_or_no or not all(side.workload.plan.command and log.first[side].stages for side in sides):
        return

    def look(side: Trial) -> Measurement:
        sampler.progress.doing(f"collecting the outputs of {side}")
        seen = sampler.experiment(metric, side, side.workload.plan, OUTPUTS_EFFORT)
        # What a timed program prints is mostly its timings.
        outputs = {name: output for name, output in ((seen and seen.outputs) or {}).items() if not output.lines}
        return replace(log.first[side], outputs=outputs)

    def look_at_both() -> None:
        seen = {side: log.first[side] if log.first[side].outputs else look(side) for side in sides}
        if all(each.outputs for each in seen.values()):
            if is_in_doubt((good, seen[good]), (bad, seen[bad])):
                sampler.measure_rounding(metric, (good, seen[good]))
            for side in sides if changed_outputs((good, seen[good]), (bad, seen[bad])) else ():
                log.unstable_outputs[side] |= changed_outputs((side, seen[side]), (side, look(side)))
            log.first |= seen

    try:
        with sampler.quiet_machine():
            look_at_both()
    except OutOfTime:
        log.outputs_in_doubt.add(bad)
        sampler.notes.add("The time ran out before the outputs were compared. Raise --max-time.")
