import re
from dataclasses import replace

from ort_bisect.measure.metric import BRIEF, Metric, Phrases
from ort_bisect.measure.trial import Trial, TrialLog
from ort_bisect.search.yes_or_no import PASSES_TO_CLEAR_THE_ENDS

FAILS_TO_START = re.compile(r"^the process |ImportError|ModuleNotFoundError|error while loading shared libraries")
PHRASES = Phrases(
    changed="the workload began to fail",
    fixed="the workload stopped failing",
    worse="The workload fails on {bad} and runs on {good}.",
    better="The workload fails on {good} and runs on {bad}.",
    same=f"The workload runs on both {{good}} and {{bad}}: no failure in {PASSES_TO_CLEAR_THE_ENDS} tries.",
    opposite="The workload fails on {well} and runs on {ill}. To find where that changed, {flip}.",
    noisy="The workload fails too rarely, or on both ends, to say where that began. Make it fail reliably.",
)


class Crash(Metric):
    def value_of_failure(self, trial: Trial, log: TrialLog) -> float | None:
        """A wheel that cannot even be imported says nothing of the user's crash, unless that is their crash."""
        own, *named = (FAILS_TO_START.search(log.last_failure.get(each, "")) for each in (trial, *log.named))
        return None if own and not any(named) else 1.0


METRIC = Crash("outcome", replace(BRIEF, most_items=20), phrases=PHRASES, is_profiled=False)
