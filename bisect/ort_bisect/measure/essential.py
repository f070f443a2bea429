"""The errors for trials without which there is no answer."""

from collections.abc import Sequence

from ort_bisect.errors import BadRequest, CannotMeasure
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.trial import Trial
from ort_harness.errors import ProcessFailed
from ort_harness.inputs.wording import advice_on_failure


class EndFails(BadRequest):
    def __init__(self, trial: Trial, cause: str, advice: str) -> None:
        super().__init__(f"{cause} {advice}")
        self.trial, self.cause = trial, cause


def require_testable(trials: Sequence[Trial], log: TrialLog) -> None:
    for trial in trials:
        error = log.why_untestable(trial)
        if isinstance(error, ProcessFailed):
            advice = advice_on_failure(trial.workload.plan, str(error))
            advice = advice or "Check the workload, or use --metric crash if only one end fails"
            if any(not log.is_untestable(process.trial) for process in log.first_processes()):
                advice = "To find where it began to fail, use --metric crash"
            raise EndFails(trial, f"on {trial}, {str(error).rstrip('.')}.", f"{advice}.")
        if error:
            raise CannotMeasure(f"cannot test {trial}: {str(error).rstrip('.')}. `ort-bisect doctor` may say more.")


def require_one_to_run(ends: Sequence[Trial], log: TrialLog) -> None:
    if all(log.failures(end) and not log.have_run(end) for end in ends):
        failures = " ".join(f"On {end}, {str(log.failures(end)[-1]).rstrip('.')}." for end in ends)
        advice = advice_on_failure(ends[0].workload.plan, failures) or "Mend the workload or its inputs"
        raise EndFails(ends[0], f"the workload fails on both ends. {failures}", f"{advice}.")
