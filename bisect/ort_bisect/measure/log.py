"""What has been seen of each trial. Everyone reads a `TrialLog`, and only the sampler holds its `LogWriter`."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ort_bisect.measure.differences import Process, changed_outputs, repeats_exactly
from ort_bisect.measure.trial import Trial
from ort_bisect.search import evidence
from ort_harness.errors import ProcessFailed
from ort_harness.outputs.comparing import Outputs
from ort_profiles.records import Sample


class TrialLog:
    def __init__(self, named: Sequence[Trial]) -> None:
        self._named = tuple(named)
        self._laid_out = list(named)
        self._ready: set[Trial] = set()
        self._untestable: dict[Trial, Exception] = {}
        self._samples: list[Sample] = []
        self._first: dict[Trial, Process] = {}
        self._failures: dict[Trial, tuple[ProcessFailed, ...]] = {}
        self._unstable_outputs: dict[Trial, frozenset[str]] = {}
        self._repeats_exactly: dict[Trial, bool] = {}
        self._without_outputs: dict[Trial, ProcessFailed] = {}
        self._uncollected: set[Trial] = set()

    def named(self) -> Sequence[Trial]:
        """The trials that the user gave."""
        return self._named

    def laid_out(self) -> Sequence[Trial]:
        """The named trials and all that were placed between them, oldest first."""
        return tuple(self._laid_out)

    def is_ready(self, trial: Trial) -> bool:
        """Whether its environment is installed. It may still prove untestable."""
        return trial in self._ready

    def ready(self) -> frozenset[Trial]:
        return frozenset(self._ready)

    def is_untestable(self, trial: Trial) -> bool:
        return trial in self._untestable

    def why_untestable(self, trial: Trial) -> Exception | None:
        return self._untestable.get(trial)

    def is_usable(self, trial: Trial) -> bool:
        return self.is_ready(trial) and not self.is_untestable(trial)

    def is_settled(self, trial: Trial) -> bool:
        """Whether it needs no more installing or building."""
        return self.is_ready(trial) or self.is_untestable(trial)

    def have_run(self, *trials: Trial) -> bool:
        """Whether each has ended a process, other than an experiment's look."""
        return all(trial in self._first for trial in trials)

    def first_process(self, trial: Trial) -> Process:
        """It has the trial's outputs and settings."""
        return self._first[trial]

    def first_processes(self) -> list[Process]:
        """That of each trial that has run, in the order in which they ran."""
        return list(self._first.values())

    def failures(self, trial: Trial) -> Sequence[ProcessFailed]:
        return self._failures.get(trial, ())

    def fails_like(self, trial: Trial, other: Trial) -> bool:
        """Whether its last failure is one that `other` has had."""
        return any(own.is_like(theirs) for own in self.failures(trial)[-1:] for theirs in self.failures(other))

    def new_failures(self, good: Trial, bad: Trial) -> list[ProcessFailed]:
        """Those of `bad` that `good` has not had."""
        return [own for own in self.failures(bad) if not any(map(own.is_like, self.failures(good)))]

    def failure_rate(self) -> float:
        """For an outcome: how often the trials that have been bad at all were bad."""
        failing = {sample.candidate for sample in self._samples if sample.value == 1}
        values = [sample.value or 0 for sample in self._samples if sample.candidate in failing]
        return sum(values) / len(values) if values else 1

    def outputs(self, trial: Trial) -> Outputs:
        """Those of its first process. Empty if it has had none, or that kept none."""
        return (self.first_process(trial).measurement.outputs or {}) if self.have_run(trial) else {}

    def unstable_outputs(self, trial: Trial) -> frozenset[str]:
        """The outputs that differ between two of its processes."""
        return self._unstable_outputs.get(trial, frozenset())

    def repeats_exactly(self, trial: Trial) -> bool:
        """Whether every process whose outputs were kept gave the same, bit for bit."""
        return self._repeats_exactly.get(trial, False)

    def why_no_outputs(self, trial: Trial) -> ProcessFailed | None:
        """The failure of the processes that were to collect a timed trial's outputs."""
        return self._without_outputs.get(trial)

    def had_no_time_for_outputs(self, trial: Trial) -> bool:
        return trial in self._uncollected

    def samples(self) -> Sequence[Sample]:
        """All of them, oldest first."""
        return self._samples

    def samples_of(self, trial: Trial) -> list[Sample]:
        return [sample for sample in self._samples if sample.candidate == trial.label]

    def rounds(self, good: Trial, bad: Trial) -> list[tuple[Sample, Sample]]:
        """Their samples from the rounds that hold both."""
        return paired(self._samples, good.label, bad.label)

    def typical(self, trial: Trial, figure: Callable[[Sample], float | None]) -> float:
        """The figure's usual value, or zero if it has none. Unlike a median, it agrees with the printed ratios."""
        values = [value for sample in self.samples_of(trial) if (value := figure(sample))]
        return float(np.exp(evidence.centre(np.log(values)))) if values else 0


class LogWriter(TrialLog):
    def lay_out(self, trials: Sequence[Trial], before: Trial) -> None:
        labels = [trial.label for trial in self._laid_out]
        at = labels.index(before.label)
        self._laid_out[at:at] = [trial for trial in trials if trial.label not in labels]

    def add_ready(self, trial: Trial) -> None:
        self._ready.add(trial)

    def add_untestable(self, trial: Trial, error: Exception) -> None:
        self._untestable[trial] = error

    def add_failure(self, trial: Trial, failure: ProcessFailed) -> None:
        self._failures[trial] = (*self.failures(trial), failure)

    def add_sample(self, sample: Sample) -> None:
        self._samples.append(sample)

    def set_first(self, process: Process) -> None:
        self._first[process.trial] = process

    def add_repeat(self, process: Process) -> None:
        """Notes how its outputs differ from those of its trial's first process."""
        trial, first = process.trial, self.first_process(process.trial)
        self._unstable_outputs[trial] = self.unstable_outputs(trial) | changed_outputs(first, process)
        has_repeated = self._repeats_exactly.get(trial, True)
        self._repeats_exactly[trial] = has_repeated and repeats_exactly(first, process)

    def add_no_outputs(self, trial: Trial) -> None:
        """Its last failure is the reason."""
        self._without_outputs[trial] = self.failures(trial)[-1]

    def add_no_time_for_outputs(self, trial: Trial) -> None:
        self._uncollected.add(trial)


def by_block(samples: Sequence[Sample]) -> list[dict[str, list[Sample]]]:
    """The samples that have a value, by block and label."""
    blocks: dict[int, dict[str, list[Sample]]] = defaultdict(dict)
    for sample in samples:
        if sample.value is not None:
            blocks[sample.block].setdefault(sample.candidate, []).append(sample)
    return list(blocks.values())


def paired(samples: Sequence[Sample], good: str, bad: str) -> list[tuple[Sample, Sample]]:
    """The samples of two labels, round by round. Only samples of one round may be compared."""
    return [pair for block in by_block(samples) for pair in zip(block.get(good, []), block.get(bad, []), strict=False)]
