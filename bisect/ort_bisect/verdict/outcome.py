"""What `run` and `compare` return."""

from collections.abc import Sequence
from dataclasses import dataclass

from ort_bisect.change import Change
from ort_bisect.errors import ExitStatus
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.trial import Trial
from ort_common.sentences import NOTHING, Sentence, named, reason, say
from ort_profiles.records import CheckStatus, Result, Step


@dataclass(frozen=True, kw_only=True)
class Outcome(Result):
    """A result, with what it takes to show it. `dataclasses.asdict` of this is what `--json` prints."""

    run: int
    """Its id in the store."""
    metric: str
    device: str
    machine: dict[str, str]
    settings: dict[str, str]

    @property
    def exit_status(self) -> ExitStatus:
        """With checks, it is 0 only if every required one passed."""
        required = [each for each in self.check_results if each.is_required]
        if any(each.status == CheckStatus.FAILED for each in required):
            return ExitStatus.REGRESSION
        if any(each.status == CheckStatus.UNCHECKED for each in required):
            return ExitStatus.INCONCLUSIVE
        return ExitStatus.INCONCLUSIVE if self.verdict == "inconclusive" else ExitStatus.ANSWERED


def as_step(change: Change, note: Sentence = NOTHING) -> Step:
    return Step(
        *change.end_names, change.ratio, change.interval, note, change.stop and change.stop.value, change.is_bound
    )


def failure_notes(trials: Sequence[Trial], log: TrialLog) -> list[Sentence]:
    """Each trial's latest kind of failure, in the words of its first time: a hang is waited out for longest then."""
    notes = []
    for trial in dict.fromkeys(trials):
        if failures := log.failures(trial):
            first = next(filter(failures[-1].is_like, failures))
            notes.append(say("On {trial}, {failure}.", trial=named(trial), failure=reason(first)))
    return notes
